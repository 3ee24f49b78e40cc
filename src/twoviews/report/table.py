"""The report of a table's run."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from sklearn.decomposition import PCA

from twoviews.core.findings import Findings
from twoviews.diagnosis import Diagnosis
from twoviews.linear.embedders import Embedder, JointEmbedding
from twoviews.report.batches import batch_sections, screen_sections
from twoviews.report.page import Section, panel, render
from twoviews.report.table_figures import plot_curves, plot_embedding, plot_loadings, plot_spectrum
from twoviews.report.umap import NEIGHBOURS, umap

MOST_MAPPED = 2500  # cells


def table_report(
    *,
    title: str,
    findings: Findings,
    model: Any,
    baseline: Embedder | None,
    diagnosis: Diagnosis | None,
    rows: Any,
    colours: Mapping[str, Any],
    samples: Sequence[str] = (),
    feature_names: Sequence[Any],
    scores: Sequence[Sequence[object]],
    repeat: Sequence[str],
    embedding: Any = None,
    check: dict[str, Any] | None = None,
    screen: dict[str, Any] | None = None,
    cells: bool = False,
) -> str:
    """`rows` is a preprocessed sample, `colours` and `samples` have a value for each, and `scores` has a header.

    Where batches were matched, `embedding` is the sample's with their offsets, and `check` the summary's "batches".
    `screen` is its "screen". `cells` are drawn by UMAP.
    """
    linear = isinstance(model, Embedder)
    models = {"PCA": model} if model is baseline else {"Before: PCA": baseline, "After": model}
    embeddings = {label: each.transform(rows) for label, each in models.items() if each is not None}
    embeddings |= {} if embedding is None else {list(models)[-1]: embedding}
    whitened = screen is not None and len(model.eigenvalues_) == len(feature_names) and baseline is None
    sections = _maps(embeddings, colours, samples, cells, whitened)
    sections += batch_sections(check) if check else []
    sections += screen_sections(screen) if screen else []
    if len(scores) > 1:
        text = "These come from the rows that were fitted"
        text += "." if check else ", so the held-out figures in the verdict are stricter."
        sections.append(Section("Scores", text, table=scores))
    if diagnosis and diagnosis.curves and not check:
        text = (
            "On held-out data, more alignment should lower the nuisance without losing signal: dashes mark each "
            "method's threshold, stars its chosen α, and bands the range over folds."
        )
        figures = [_figure(plot_curves, diagnosis, quantity, fixed=True) for quantity in ("nuisance", "kept")]
        sections.append(Section("How much alignment", text, figures))
    text = (
        "A bar near 1 is a component on which the views of a row agree, and one near a half, or below, is noise."
        if isinstance(model, JointEmbedding) or not linear
        else "Each bar is the variance that a component restores, so components after a steep fall add little."
    )
    if not whitened:
        sections.append(Section("The spectrum", text, [_figure(plot_spectrum, model)]))
    if linear and not whitened:
        text = "These are the features' weights in the first components; a large one may serve only to cancel nuisance."
        sections.append(Section("The loadings", text, [_figure(plot_loadings, model, feature_names)]))
    sections.append(Section("Repeat this run", "These give the same result.", code=repeat))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the figures' font lacks
        return render(title, findings, sections)


def _maps(
    embeddings: dict[str, Any], colours: Mapping[str, Any], samples: Sequence[str], cells: bool, whitened: bool
) -> list[Section]:
    """A section for each colour, with a plot of each embedding."""
    shown = np.arange(len(next(iter(embeddings.values()))))
    axis, where = "z", "on the first two components"
    if cells and len(shown) > 2 * NEIGHBOURS:
        shown = np.sort(np.random.default_rng(0).permutation(shown)[:MOST_MAPPED])
        embeddings = {label: umap(Z[shown]) for label, Z in embeddings.items()}
        axis, where = "UMAP ", "on a UMAP of all the coordinates, which keeps neighbours but not distances"
    elif whitened:
        embeddings = {
            label: PCA(min(2, Z.shape[1]), random_state=0).fit_transform(Z) for label, Z in embeddings.items()
        }
        axis, where = "principal component ", "on the first two principal components of the whitened features"
    names, sections = [samples[row] for row in shown.tolist()] if len(samples) else [], []
    for name, values in (colours or {"": None}).items():
        colour = None if values is None else np.asarray(values)[shown]
        figures = [
            _figure(plot_embedding, Z, colour, name, True, names, title=label) for label, Z in embeddings.items()
        ]
        for figure in figures if axis != "z" else ():
            figure.axes[0].set(xlabel=f"{axis}1", ylabel=f"{axis}2")
        title = f"The embedding, coloured by {name}" if name else "The embedding"
        text = f"Each point is a row, {where}: labels should part, and batches should mix."
        sections.append(Section(title, text, figures))
    return sections


def _figure(draw: Callable[..., Any], *arguments: Any, title: str = "", fixed: bool = False) -> Figure:
    """A lone plot needs one round of layout, and with `fixed` margins none. Each round costs as much as drawing."""
    figure = panel()
    figure.set_layout_engine(None if fixed else TightLayoutEngine(pad=0.4))
    if fixed:
        figure.subplots_adjust(left=0.17, right=0.98, bottom=0.135, top=0.98)
    draw(figure.add_subplot(title=title), *arguments)
    return figure
