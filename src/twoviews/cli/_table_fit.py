"""`fit` and `diagnose` for a table."""

import importlib.metadata
import inspect
import json
import math
import shutil
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from twoviews import runs
from twoviews.cli._console import print_json, print_table
from twoviews.cli._table_embed import Sample, compare, embedded_frames, score_rows
from twoviews.cli._table_options import Request
from twoviews.cli._table_study import Study, layout_of, open_study, replicate_columns, scored_rows
from twoviews.core.folders_before import SUMMARY, atomic
from twoviews.core.progress import note
from twoviews.tables import Layout
from twoviews.tables.readers import file_format
from twoviews.tables.writers import write_frames

NO_NUISANCE = "The options for that are --replicates, --batch-key and --background, or else --augment."


def diagnose_table(request: Request, use_label: bool, as_json: bool) -> None:
    study = open_study(request)
    diagnosis = _diagnose(study, use_label)
    if as_json:
        return print_json(_plain(diagnosis.to_dict()))
    _print_verdict(study, diagnosis.verdict, diagnosis.reasons)


def fit_table(request: Request, out: Path, command: str, as_json: bool) -> None:
    from twoviews.report.table import table_report

    study = open_study(request)
    table, diagnosis = study.table, _diagnose(study)
    model, method, verdict, reasons = diagnosis.estimator, diagnosis.method, diagnosis.verdict, diagnosis.reasons
    if request.method == "spectral":
        model, method = _spectral(study), "spectral"
        verdict = "Spectral contrastive embedding, as asked: a nonlinear map."
        reasons = [f"Among the linear methods: {diagnosis.verdict}"]
    layer = request.sheet if file_format(request.data) == "h5ad" else None
    lasting = Layout(request.transpose, layer, 0 if request.header_row == 0 else None)
    run = runs.TableRun(table.features, study.preprocess, model, diagnosis.baseline, lasting, table.n_unnamed)
    sample = Sample(scored_rows(len(table), len(study.preprocess.kept_), study.nuisance.get("replicates")))

    with atomic(out) as folder:
        # Files that the user has put beside an earlier run stay.
        if out.is_dir():
            own = (runs.MODEL, SUMMARY, runs.REPORT, runs.EMBEDDING)
            shutil.copytree(out, folder, symlinks=True, ignore=lambda where, _: own if Path(where) == out else ())
        folder.mkdir(exist_ok=True)
        run.save(folder / runs.MODEL)
        write_frames(embedded_frames(run, table, sample=sample), folder / runs.EMBEDDING)
        scores = compare(run, sample, study.labels, study.nuisance)
        summary = _summary(study, model, method, command) | {"verdict": verdict, "reasons": reasons}
        summary = _plain(summary | {"scores": scores, "diagnosis": diagnosis.to_dict()})
        colours = {request.label: study.labels, ",".join(request.batch_key): study.nuisance.get("batch")}
        page = table_report(
            title=request.data.resolve().name,
            model=model,
            baseline=diagnosis.baseline,
            diagnosis=diagnosis,
            rows=sample.rows(),
            colours={name: sample.values(column) for name, column in colours.items() if name and column is not None},
            feature_names=[table.features[j] for j in study.preprocess.kept_],
            scores=score_rows(scores, method),
            command=command,
            python=_python(study, model, method),
        )
        (folder / runs.REPORT).write_text(page, encoding="utf-8", errors="replace")
        (folder / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")

    if as_json:
        return print_json(summary)
    _print_verdict(study, verdict, reasons)
    if scores["model"]:
        header, *rows = score_rows(scores, method)
        print_table(header, rows)
    note(f"Wrote {out / runs.EMBEDDING} and {out / runs.REPORT}.")


def _diagnose(study: Study, use_label: bool = False) -> Any:
    from twoviews.diagnosis import diagnose

    settings: dict[str, Any] = study.settings | {"method": study.request.method}
    if study.request.method == "spectral":
        settings |= {"method": "auto", "n_components": min(settings["n_components"], study.rank)}
    labels = study.labels
    y = labels.to_numpy(object, na_value=None) if use_label and labels is not None else None
    with study.stream("Fitting") as stream:
        return diagnose(stream, y, **settings, **study.nuisance)


def _spectral(study: Study) -> Any:
    from twoviews.theory.spectral import SpectralContrastive

    with study.stream("Fitting the nonlinear map") as stream:
        return SpectralContrastive(**study.settings, drop_first=True).fit(stream, **study.nuisance)


def _print_verdict(study: Study, verdict: str, reasons: list[str]) -> None:
    print(verdict)
    for reason in reasons:
        print(f"- {reason}")
    if not (study.nuisance or study.settings["augment"] or study.request.method == "spectral"):
        print(NO_NUISANCE)


def _summary(study: Study, model: Any, method: str, command: str) -> dict[str, Any]:
    table = study.table
    return {
        "format_version": runs.FORMAT_VERSION,
        "kind": "table",
        "method": method,
        "command": command,
        "config": asdict(study.request)
        | {"components": study.settings["n_components"], "match": study.settings["match"]},
        "versions": {name: importlib.metadata.version(name) for name in ("twoviews", "numpy", "scipy", "scikit-learn")},
        "data": {
            "rows": len(table),
            "features": table.features,
            "other_columns": list(table.others.columns),
            "missing_values": study.preprocess.n_missing_.sum(),
        },
        "alignment": model.alignment_,
        "shrinkage": model.shrinkage_,
        "eigenvalues": model.eigenvalues_,
    }


def _python(study: Study, model: Any, method: str) -> str:
    """A program that gives the run's embedding as Z."""
    request, layout = study.request, layout_of(study.request)
    changed = [f"{f.name}={getattr(layout, f.name)!r}" for f in fields(Layout) if getattr(layout, f.name) != f.default]
    reading = [repr(str(request.data)), "columns"]
    reading += [f"layout=tables.Layout({', '.join(changed)})"] if changed else []
    reading += [f"metadata={str(request.metadata)!r}"] if request.metadata else []
    pattern = f", {request.replicates_pattern!r}" if request.replicates_pattern else ""
    design = {
        "replicates": f"tables.group_ids(table.others, {replicate_columns(request, study.table.others)!r}{pattern})",
        "batch": f"tables.group_ids(table.others, {list(request.batch_key)!r})",
        "background": f"tables.rows_where(table.others, {request.background!r})",
    }
    given = [] if method == "pca" else list(study.nuisance)
    chosen = {} if method == "spectral" else {"alignment": model.alignment_, "shrinkage": model.shrinkage_}
    return "\n".join(
        [
            "import twoviews as tv",
            "from twoviews import tables",
            "",
            f"columns = tables.{study.columns!r}",
            f"table = tables.read_table({', '.join(reading)})",
            f"preprocess = {_constructor(study.preprocess)}.fit_chunks(table.read)",
            "X = tv.Stream(table.read, len(table), len(preprocess.kept_), preprocess.transform_chunk)",
            *(f"{name} = {design[name]}" for name in given),
            f"model = {_constructor(model, **chosen)}",
            f"Z = model.fit({', '.join(['X', *(f'{name}={name}' for name in given)])}).transform(X)",
        ]
    )


def _constructor(value: Any, **changes: float) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_constructor, value))}]"
    if not hasattr(value, "get_params"):
        return repr(_plain(value))
    given = value.get_params(deep=False) | changes
    defaults = inspect.signature(type(value)).parameters
    arguments = [f"{name}={_constructor(given[name])}" for name, p in defaults.items() if given[name] != p.default]
    return f"tv.{type(value).__name__}({', '.join(arguments)})"


def _plain(value: Any) -> Any:
    """In JSON's types. It has no infinity or NaN, so those become null."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
