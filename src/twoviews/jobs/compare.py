"""`compare`: which features differ between groups, with the batches and the drift inside the test."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.comparison import findings as checks
from twoviews.comparison.hypothesis import Hypothesis
from twoviews.comparison.pipeline import Comparison, compare_values
from twoviews.comparison.results import group_of_samples, results_of, samples_seen
from twoviews.comparison.statistics import RATE
from twoviews.comparison.view import view_of
from twoviews.core.errors import InputError, listing, warn
from twoviews.core.findings import GOOD, HARM, Check, Findings
from twoviews.core.folder import RunFolder
from twoviews.core.options import Listed, keywords
from twoviews.core.progress import note, progress
from twoviews.core.summary import REPORT, describe_run
from twoviews.correction.quality import Limits, feature_quality
from twoviews.dataset.reading import inputs_of, read_dataset, with_its_options
from twoviews.dataset.sheet import sample_names
from twoviews.design import Design
from twoviews.jobs.compare_input import confounding_of, hypothesis_of
from twoviews.jobs.compare_options import CompareOptions
from twoviews.jobs.compare_run import RESULTS, CompareRun
from twoviews.jobs.compare_unnamed import unnamed_checks
from twoviews.jobs.correct_input import logs_of
from twoviews.jobs.correct_normalize import normalize_logs
from twoviews.jobs.correct_options import NORMALIZATIONS


def compare(
    data: Any,
    out: str | Path | None = None,
    *,
    group: str | None = None,
    reference: str | float | None = None,
    trend: bool = False,
    covariates: Listed = (),
    pairs: str | None = None,
    replicates: Listed = (),
    replicates_pattern: str | None = None,
    batch_key: Listed = (),
    order: str | None = None,
    qc: Listed | None = None,
    background: Listed | None = None,
    protect: Listed = (),
    validate: Listed | None = None,
    exclude: Listed | None = None,
    ignore: Listed = (),
    features: Listed | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    transpose: bool | None = None,
    samples: Listed = (),
    long: Listed = (),
    quantity: str | None = None,
    missing: Listed = (),
    sheet: str | None = None,
    layer: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    scale: str | None = None,
    normalize: str | None = None,
    max_rsd: float | None = None,
    max_d_ratio: float | None = None,
    max_missing: float | None = None,
    min_blank_ratio: float | None = None,
    check: bool | None = None,
    overwrite: bool = False,
) -> CompareRun:
    """Test each feature of an uncorrected table for a difference between groups. Without `out`, no files.

    `data` is a path, several paths, a frame, an AnnData or a `Dataset`. `group` names the column to test: groups, which
    are set against the `reference`, or a quantity. `covariates` are adjusted for, and `pairs` names a subject that was
    measured in several groups. The other options are those of `correct`, and protected columns count as covariates.

    >>> import twoviews as tv
    >>> run = tv.compare(tv.simulate.assay(), group="group", batch_key="batch", order="order", qc="kind=qc")
    >>> hits = run.results.query("q < 0.05")  # the treatment doubles m01 to m05, and halves m06 to m10
    >>> dict(zip(hits["feature"], hits["effect"].round().tolist()))  # doctest: +NORMALIZE_WHITESPACE
    {'m01': 1.0, 'm02': 1.0, 'm03': 1.0, 'm04': 1.0, 'm05': 1.0,
     'm06': -1.0, 'm07': -1.0, 'm08': -1.0, 'm09': -1.0, 'm10': -1.0}
    """
    given = keywords(locals())
    options = CompareOptions.of(with_its_options(data, given))
    claim: dict[str, Any] = {"overwrite": overwrite, "inputs": inputs_of(data, options), "names": [RESULTS, REPORT]}
    with nullcontext() if out is None else RunFolder(out, "comparison", **claim) as folder:
        run = _compared(data, options)
        if folder:
            run._store(folder)
            note(f"Wrote {folder.path / RESULTS} and {REPORT}.")
    return run


def _compared(data: Any, options: CompareOptions) -> CompareRun:
    """The run, in memory."""
    dataset = read_dataset(data, options)
    table = dataset.table
    note(f"{len(table):,} rows. {len(table.features):,} features: {listing(table.features)}.")
    hypothesis, design = hypothesis_of(dataset, options)
    confounding = confounding_of(hypothesis, design)
    logs = logs_of(dataset, options.scale)
    normalization = normalize_logs(options.normalize or "none", dataset, logs, design)
    X = logs.values

    comparison = compare_values(X, design, hypothesis, check=options.check is not False)
    if np.isnan(comparison.tests.overall).all():
        raise InputError(
            f"No feature of {table.path} can be tested: none has enough values to tell {hypothesis.name} from the rest "
            "of the design. Check --group, --batch-key and --missing."
        )
    with progress("Measuring the features"):
        corrected = comparison.corrected
        limits = Limits(**options.limits())
        quality = feature_quality(X, corrected, design, logs.raw, limits).assign(feature=table.features)
        seen = samples_seen(X, comparison.regression, hypothesis)
        sizes = np.bincount(group_of_samples(comparison.regression, hypothesis))
        results = results_of(X, comparison.tests, hypothesis, seen, sizes, quality)

    lost, nuisance = comparison.information_lost, _nuisance(design)
    method = (options.normalize or "none").lower()
    names = sample_names(table.others, [options.order, *options.batch_key])
    findings = Findings()
    findings.add(
        checks.hits_check(results, hypothesis, lost, nuisance),
        checks.spelling_check(hypothesis),
        checks.made_up_check(comparison) if options.check is not False else None,
        *unnamed_checks(dataset, design, hypothesis, int(sizes.sum())),
        checks.design_check(confounding, lost, nuisance),
        checks.level_check(results, hypothesis, method != "none") if method in NORMALIZATIONS else None,
        checks.odd_sample_check(comparison.spread, names),
        checks.spread_check(comparison.spread),
        checks.leverage_check(comparison.regression, hypothesis),
        checks.neighbours_check(comparison.model.survey),
        checks.absent_check(results, seen, sizes),
        checks.samples_check(comparison, hypothesis, sizes),
        Check("normalization", GOOD, f"Normalization: {normalization}.", section=checks.METHOD, detail=True),
        Check("scale", GOOD, logs.note, section=checks.METHOD),
        dataset.plan.check(),
    )
    if findings.status == HARM:
        warn(findings.verdict)

    repeat = options.repeat("compare", dataset.source)
    several = isinstance(dataset.source, list | tuple) and all(isinstance(it, str | Path) for it in dataset.source)
    settled = {"data": dataset.source if several else table.path, "scale": "raw" if logs.raw else "log"}
    summary = {
        "command": repeat[0],
        "config": options.config() | settled | {"reference": hypothesis.reference},
        "data": {"rows": len(table), "features": len(table.features), "samples": sizes.sum()},
        **findings.summary(),
        "hits": (results["q"] < RATE).groupby(results["contrast"], sort=False).sum().to_dict(),
        "scores": _scores(comparison),
        "settings": _settings(comparison, hypothesis, sizes) | {"normalization": normalization},
    }
    run = CompareRun(describe_run("comparison", summary))
    run._results = results
    view = view_of(X, corrected, design, hypothesis, results, comparison.made_up, names, options.order, logs.raw)
    run._page = partial(_page, dataset.name, findings, view, run.summary["settings"], repeat)
    return run


def _nuisance(design: Design) -> str:
    """In words that take a verb in the plural or the past."""
    return " and ".join(["batches"] * bool(design.terms) + ["drift"] * (design.order is not None))


def _scores(comparison: Comparison) -> dict[str, Any]:
    scores: dict[str, Any] = {"information_lost": comparison.information_lost, "made_up": None}
    if made_up := comparison.made_up:
        scores["made_up"] = {
            "rounds": len(made_up.p),
            "features": made_up.p.shape[1],
            "unbalanced": made_up.unbalanced,
            "small_p": made_up.small_p.mean(),
            "false_hits": made_up.false_hits.mean(),
        }
    return scores


def _settings(comparison: Comparison, hypothesis: Hypothesis, sizes: np.ndarray) -> dict[str, Any]:
    """What the model held. A prior of infinite degrees of freedom is stored as null."""
    model = comparison.model
    return {
        "groups": dict(zip(hypothesis.groups, sizes, strict=False)),
        "covariates": list(hypothesis.covariates),
        "subjects": None if hypothesis.subjects is None else comparison.regression.subject.max() + 1,
        "batch_terms": list(model.terms),
        "drift": model.design.order is not None,
        "qcs": model.design.qc.sum(),
        "failed_qcs": model.survey.failed.sum(),
        "inflation": comparison.inflation,
        "unequal_spread": comparison.spread.factors.max(),
        "prior_freedom": comparison.tests.prior.freedom,
    }


def _page(*content: Any) -> str:
    from twoviews.report.compare import comparison_report  # matplotlib is slow to import

    return comparison_report(*content)
