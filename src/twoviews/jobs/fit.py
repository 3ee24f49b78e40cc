"""`fit`: an embedding of a table, with its diagnosis, scores and report."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from twoviews.core.errors import InputError, listing
from twoviews.core.findings import CAUTION, GOOD, Check
from twoviews.core.folder import RunFolder
from twoviews.core.options import Listed, flag, keywords
from twoviews.core.progress import note, progress
from twoviews.core.summary import EMBEDDING, MODEL, REPORT, describe_run
from twoviews.correction.confounding import References, tied_columns
from twoviews.dataset.files import CELLS
from twoviews.dataset.reading import Dataset, inputs_of, with_its_options
from twoviews.dataset.sheet import files_are_batches, ids_across_files, sample_names
from twoviews.diagnosis import Diagnosis
from twoviews.diagnosis.confounding import confounding
from twoviews.jobs.embedded import embedded_frames
from twoviews.jobs.fitting import Fitted, augmentations
from twoviews.jobs.matched import batches_to_match, fit_matched
from twoviews.jobs.options import BackboneOptions, EmbeddingOptions, FitOptions
from twoviews.jobs.placing import covariates_of, keeping_reference, stored
from twoviews.jobs.prepared import Prepared, prepare
from twoviews.jobs.scoring import Sample, compare, label_loss, score_rows
from twoviews.jobs.table_run import TableRun, indexed_as
from twoviews.jobs.weighed import fit_weighed
from twoviews.linear.measure import LARGEST_SIDE
from twoviews.tables.several import FILE, parts_of
from twoviews.tables.writers import write_frames

if TYPE_CHECKING:
    from twoviews.jobs.frozen import FrozenRun

COMPONENTS = 8  # by default


def fit(
    data: Any,
    out: str | Path | None = None,
    *,
    replicates: Listed = (),
    replicates_pattern: str | None = None,
    batch_key: Listed = (),
    order: str | None = None,
    qc: Listed | None = None,
    background: Listed | None = None,
    protect: Listed = (),
    label: str | None = None,
    ignore: Listed = (),
    exclude: Listed | None = None,
    features: Listed | None = None,
    k: int | str | None = None,
    components: int | str | None = None,
    method: str = "auto",
    diagnose: bool | None = None,
    match: int | None = None,
    augment: Any = (),
    alignment: float | str = "auto",
    shrinkage: float | str = "auto",
    seed: int = 0,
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
    preprocess: Listed = (),
    fill: str | None = None,
    max_missing: float | None = None,
    standardize: bool | None = None,
    counts: bool = False,
    genes: int | None = None,
    batches: str | None = None,
    strength: float | None = None,
    scheduler: str | None = None,
    backbone: str | None = None,
    pretrained: bool = False,
    init: str | Path | None = None,
    inject: str | None = None,
    preset: str | None = None,
    pool: str | None = None,
    size: str | int | tuple[int, ...] | None = None,
    channel_files: Listed = (),
    limit: int | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> "TableRun | FrozenRun":
    """Fit an embedding that keeps the sample and drops the nuisance, and return the run. Without `out`, no files.

    `data` is a path, a frame, an AnnData, a list of those or a `Dataset`, or with `backbone` images. The options are
    those of `twoviews fit`: `--batch-key a,b` is `batch_key=["a", "b"]`.

    >>> import twoviews as tv
    >>> wheat = tv.simulate.spectra()  # each sample on two instruments
    >>> run = tv.fit(wheat, replicates="sample", label="protein", ignore="instrument", k=3)
    >>> print(run.summary["verdict"])
    Use joint embedding, which ties with reconstruction.
    >>> run.embedding.head(4).round(1)
       sample instrument  protein   z1   z2   z3
    0  S0-001          A     12.7  0.0 -0.1 -0.2
    1  S0-001          B     12.7  0.0 -0.1 -0.2
    2  S0-002          A     12.2 -0.5 -0.2 -0.1
    3  S0-002          B     12.2 -0.5 -0.2 -0.1
    """
    given = keywords(locals())
    options = FitOptions.of(with_its_options(data, given))
    if options.backbone is not None:
        from twoviews.jobs.frozen import fit_images

        return fit_images(data, out, options, overwrite)
    if for_images := list(options.given(BackboneOptions)):
        raise InputError(f"{flag(for_images[0])} is for images, and needs --backbone, such as resnet18.")
    augmentations(options)  # a mistake in these is refused before the table is read
    claim: dict[str, Any] = {"inputs": inputs_of(data, options), "names": [MODEL, REPORT, EMBEDDING]}
    with nullcontext() if out is None else RunFolder(out, "table", overwrite=overwrite, **claim) as folder:
        run = fit_table(prepare(data, options), options, folder)
    if out is not None:
        note(f"Wrote {Path(out, EMBEDDING)} and {Path(out, REPORT)}.")
    return run


def diagnose_table(data: Any, use_label: bool = False, **given: Any) -> Diagnosis:
    """The advice that `fit` would follow. With `use_label`, the column `label` chooses the method."""
    options = EmbeddingOptions.of(given | {"diagnose": True})
    if use_label and options.label is None:
        raise InputError("--use-label needs --label, which names the column.")
    if options.all_features:
        raise InputError("With -k all there is only one method, and nothing to diagnose. Give a number, or use `fit`.")
    prepared = prepare(data, options)
    y = prepared.labels.to_numpy(object, na_value=None) if use_label and prepared.labels is not None else None
    diagnosis = _fitted(prepared, options, y).diagnosis
    assert diagnosis is not None
    return diagnosis


def fit_table(prepared: Prepared, options: EmbeddingOptions, folder: RunFolder | None = None) -> TableRun:
    """With a folder the embedding goes straight to its file, so the table can be larger than memory."""
    table, preprocess, nuisance = prepared.table, prepared.preprocess, prepared.nuisance
    data, plan = prepared.dataset.source, prepared.dataset.plan
    fitted = _fitted(prepared, options)
    if not nuisance and len(parts_of(data)) > 1 and files_are_batches(table.others):
        ids = ids_across_files(table.others, ())
        remedy = f"If each file is an instrument or a batch, add --batch-key {FILE}."
        remedy += f" If rows with the same {ids} measure one sample, add --replicates {ids}." if ids else ""
        fitted.findings.add(Check("files", GOOD, remedy))
    fitted.findings.add(plan.check())
    model = fitted.model
    run = TableRun(plan, preprocess, model, fitted.baseline)
    with progress("Sampling"):
        sample = Sample(len(table), len(preprocess.kept_), nuisance.get("replicates"))
    run.offsets, run.cells = fitted.offsets, table.format in CELLS
    placement = replace(stored(run, table.others), held_out=fitted.held_out)
    frames = embedded_frames(run, table, placement, sample=sample)
    if (run.cells or fitted.check) and fitted.method != "spectral":
        frames = keeping_reference(run, table.others, fitted.sides, frames)
    if folder:
        write_frames(frames, folder.new / EMBEDDING)
    else:
        run._frame = indexed_as(data, pd.concat(frames), table.layout, table.kept)
        run._effects, run._shares = fitted.effects, fitted.shares

    if run.reference and prepared.labels is not None and (classes := run.reference.classes(prepared.labels)):
        run.reference.labels_[str(options.label)] = classes

    repeat, scores = options.repeat("fit", data), compare(run, sample, prepared.labels, nuisance)
    if loss := label_loss(scores, str(options.label), sample.n_items, fitted.findings.status):
        fitted.findings.checks.insert(0, loss)
    several = isinstance(data, list | tuple) and all(isinstance(part, str | Path) for part in data)
    chosen = {"data": data if several else table.path, "fill": preprocess.fill}
    chosen |= {"components": len(model.eigenvalues_), "match": 0 if fitted.check else model.match}
    chosen |= {"batches": "matched" if fitted.check else "means" if "batch" in nuisance else None}
    about = {"rows": len(table), "features": table.features, "other_columns": list(table.others.columns)}
    summary = {
        "method": fitted.method,
        "command": repeat[0],
        "config": options.config() | chosen,
        "data": about | {"missing_values": preprocess.n_missing_.sum()},
        **{name: getattr(model, f"{name}_") for name in ("alignment", "shrinkage", "eigenvalues")},
        **fitted.findings.summary(),
        "scores": scores,
        "batches": fitted.check,
        "weights": fitted.weights,
        "screen": fitted.screen,
        "diagnosis": fitted.diagnosis and fitted.diagnosis.to_dict(),
    }
    colours = {options.label: prepared.labels, ",".join(options.batch_key): nuisance.get("batch")}
    if fitted.check and len(options.batch_key) > 1:
        colours = {options.label: prepared.labels, **covariates_of(table.others, options.batch_key)}
    run.summary = describe_run("table", summary)
    run._page = partial(
        _page,
        title=prepared.dataset.name,
        **{name: getattr(fitted, name) for name in ("findings", "model", "baseline", "diagnosis", "check", "screen")},
        cells=run.cells,
        embedding=sample.embedding,
        rows=sample.rows(),
        samples=sample_names(table.others.iloc[sample.positions], [options.order, *options.batch_key]),
        colours={name: sample.values(column) for name, column in colours.items() if name and column is not None},
        feature_names=[table.features[j] for j in preprocess.kept_],
        scores=score_rows(scores, fitted.method),
        repeat=repeat,
    )
    if folder:
        run._store(folder)
        run._page = None
    return run


def _fitted(prepared: Prepared, options: EmbeddingOptions, y: Any = None) -> Fitted:
    rank = prepared.rank()
    k = options.components or min(COMPONENTS, len(prepared.table) if options.method == "spectral" else rank)
    with prepared.stream("Fitting", options.scheduler) as stream:
        settled = replace(options, components=k, diagnose=options.diagnose is not False)
        if batches := batches_to_match(prepared, settled):
            fitted = fit_matched(stream, prepared, batches, settled, y)
        else:
            compares = options.diagnose and not options.all_features  # which the fit of a screen does not
            sheet = None if compares else prepared.table.others
            fitted = fit_weighed(stream, prepared.nuisance, settled, rank, y, sheet)
    if _takes_out_batches(fitted, prepared):
        fitted.findings.add(_confounded(fitted, prepared, options), _unnamed_groups(prepared.dataset))
    if options.components is None and fitted.screen is None and "replicates" in prepared.nuisance:
        fitted.findings.add(_too_few(fitted, len(prepared.preprocess.kept_)))
    if diagnosis := fitted.diagnosis:
        findings = fitted.findings
        diagnosis.status, diagnosis.verdict = findings.status, findings.verdict
        diagnosis.reasons = [*findings.reasons, *(check.text for check in findings.rest)]
    return fitted


def _takes_out_batches(fitted: Fitted, prepared: Prepared) -> bool:
    """Whether all that differs between the batches may have been taken out."""
    if "batch" not in prepared.nuisance or (fitted.check and not fitted.check["corrected"]):
        return False
    return not fitted.weights or bool(fitted.weights.get("batch"))


def _confounded(fitted: Fitted, prepared: Prepared, options: EmbeddingOptions) -> Check | None:
    """None unless the label goes with the batches."""
    if prepared.labels is None or options.label in options.protect:
        return None
    caution = confounding(prepared.labels, prepared.nuisance["batch"], str(options.label))
    if caution and fitted.check:
        told_apart = fitted.check["anchored"] or any(each["label"] for each in fitted.check["lone"])
        return replace(caution, status=GOOD, more="") if told_apart else caution
    return caution


def _unnamed_groups(dataset: Dataset) -> Check | None:
    """None unless a column that no option names groups whole batches, as a disease groups the donors."""
    design = dataset.design
    n_batches = design.finest.max() + 1
    coarser = [name for name in dataset.unnamed_columns if 1 < dataset.sheet[name].nunique() < n_batches]
    nested = [name for name in coarser if dataset.sheet[name].groupby(design.finest).nunique().max() == 1]
    if not nested:
        return None
    tied = tied_columns(dataset.sheet[nested], design, References.of(design))
    lost = [each.column for each in tied if each.with_batches and not each.told_apart]
    if not lost:
        return None
    sentence = f"Each batch has a single value of {listing(lost)}, so that effect is taken out with the batches."
    more = f"If it is biology, add --protect {lost[0]}. If it does not matter, add --ignore {','.join(lost)}."
    return Check("unnamed column", CAUTION, sentence, more)


def _too_few(fitted: Fitted, n_features: int) -> Check | None:
    """Suggest every feature where the default number of coordinates holds under half of what replicates share."""
    diagnosis = fitted.diagnosis
    if fitted.check or diagnosis is None or not (diagnosis.candidates and diagnosis.k_range):
        return None
    kept = float(diagnosis.candidates[diagnosis.method].kept.mean())
    if kept >= 0.5 or diagnosis.k_range[0] <= COMPONENTS or n_features > LARGEST_SIDE:
        return None
    sentence = f"{COMPONENTS} coordinates hold only {kept:.0%} of the repeatable signal, so try -k all or a larger -k."
    return Check("coordinates", CAUTION, sentence, figure=kept)


def _page(**content: Any) -> str:
    from twoviews.report.table import table_report  # matplotlib is slow to import, and not every run is looked at

    return table_report(**content)
