"""`evaluate` for a run that was fitted to a table."""

from pathlib import Path

from twoviews import runs
from twoviews.cli._console import print_json, print_table
from twoviews.cli._table_embed import Sample, compare, new_rows_request, score_rows
from twoviews.cli._table_study import labels_of, open_table, replicate_columns, scored_rows, with_progress
from twoviews.core.errors import InputError
from twoviews.tables import group_ids
from twoviews.tables.columns import match_columns


def evaluate_table(
    run: str | Path,
    data: str | Path,
    *,
    label: str | None = None,
    metadata: Path | None = None,
    replicates: str | None = None,
    json: bool = False,
) -> None:
    """Print the scores of the run and of its PCA on a table. The label and the replicates default to the run's."""
    fitted = runs.load(run)
    config = fitted.summary.get("config", {})
    options = {key: config.get(key) for key in ("label", "replicates", "replicates_pattern")}
    options |= {"data": Path(data), "metadata": metadata} | ({"label": label} if label else {})
    options |= {"replicates": [replicates], "replicates_pattern": None} if replicates else {}
    request = new_rows_request(fitted, options)
    table = open_table(request, fitted)

    nuisance = {}
    if columns := replicate_columns(request, table.others):
        nuisance["replicates"] = group_ids(table.others, columns, request.replicates_pattern)
    if (batch_key := config.get("batch_key")) and all(match_columns(batch_key, table.others.columns)):
        nuisance["batch"] = group_ids(table.others, batch_key)
    if request.label is None and not nuisance:
        raise InputError("There is nothing to score against. Name a column with --label, or with --replicates.")
    labels = labels_of(table, request.label)
    sample = Sample(scored_rows(len(table), len(fitted.preprocess.kept_), nuisance.get("replicates")))
    with with_progress(table, "Embedding") as read:
        start = 0
        for raw in read():
            sample.collect(start, fitted.preprocess.transform(raw))
            start += raw.shape[0]

    scores = compare(fitted, sample, labels, nuisance)
    if json:
        return print_json({"rows": len(sample.positions), "label": request.label, "scores": scores})
    if rows := score_rows(scores, fitted.summary.get("method", "this run")):
        print(f"Scores on {len(sample.positions):,} rows. Probes are cross-validated{' by item' if columns else ''}.")
        print_table(rows[0], rows[1:])
