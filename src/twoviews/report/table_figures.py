"""The figures of a table's report. Each draws on the matplotlib `Axes` that it is given, and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from twoviews.core.errors import InputError
from twoviews.diagnosis import Diagnosis
from twoviews.diagnosis.verdict import NAMES, rounded
from twoviews.linear.embedders import Embedder, JointEmbedding
from twoviews.linear.problem import JOINT, PCA, RECONSTRUCTION
from twoviews.report.hover import name_points
from twoviews.report.scatter import hold_outliers_at_edge, scatter_by
from twoviews.report.style import GREY, PALETTE, literal

METHOD_COLOURS = {JOINT: PALETTE[0], RECONSTRUCTION: PALETTE[5], PCA: "#566274"}


def plot_embedding(
    ax: Axes, Z: Any, colour: Any = None, name: str = "", legend: bool = True, samples: Sequence[str] = ()
) -> Axes:
    """The first two components, coloured by a class or a quantity called `name`. `samples` names the points.

    >>> import matplotlib.pyplot as plt
    >>> import twoviews as tv
    >>> from twoviews.report.table_figures import plot_embedding
    >>> wheat = tv.simulate.spectra()
    >>> Z = tv.JointEmbedding(2).fit_transform(wheat.loc[:, "1100":], replicates=wheat["sample"])
    >>> ax = plot_embedding(plt.figure().add_subplot(), Z, wheat["instrument"], "instrument")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['A', 'B']
    """
    Z = np.asarray(Z)
    if colour is not None and len(colour) != len(Z):
        raise InputError(f"colour has {len(colour)} values, but Z has {len(Z)} rows.")
    x, y = (Z[:, 0], Z[:, 1]) if Z.shape[1] > 1 else (np.arange(len(Z)), Z[:, 0])
    ax.set(xlabel="z1" if Z.shape[1] > 1 else "row", ylabel="z2" if Z.shape[1] > 1 else "z1")
    if len(samples):
        name_points(ax, x, y, samples)
    ax.locator_params(nbins=5)
    scatter_by(ax, x, y, colour, name if legend else None)
    hold_outliers_at_edge(ax)
    return ax


def plot_curves(ax: Axes, diagnosis: Diagnosis, quantity: str = "nuisance") -> Axes:
    """The held-out "nuisance" share or signal "kept" against α. Dashes mark thresholds, and stars the settings.

    >>> import matplotlib.pyplot as plt
    >>> import twoviews as tv
    >>> from twoviews.report.table_figures import plot_curves
    >>> wheat = tv.simulate.spectra()
    >>> diagnosis = tv.diagnose(wheat.loc[:, "1100":], replicates=wheat["sample"])
    >>> ax = plot_curves(plt.figure().add_subplot(), diagnosis, "kept")
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('alignment α', 'signal kept')
    """
    if quantity not in ("nuisance", "kept"):
        raise InputError(f'quantity is {quantity!r}. It must be "nuisance" or "kept".')
    if not diagnosis.curves:
        raise InputError(f"This diagnosis has no curves. {diagnosis.verdict}")
    for method, threshold in ((JOINT, diagnosis.alpha_je), (RECONSTRUCTION, diagnosis.alpha_rc)):
        curve, chosen, colour = diagnosis.curves[method], diagnosis.candidates[method], METHOD_COLOURS[method]
        folds = getattr(curve, quantity)
        ax.plot(
            curve.alphas,
            folds.mean(axis=1),
            ".-",
            color=colour,
            label=f"{NAMES[method]}, λ = {rounded(curve.shrinkage)}",
        )
        ax.fill_between(curve.alphas, folds.min(axis=1), folds.max(axis=1), color=colour, alpha=0.12, linewidth=0)
        ax.plot(chosen.alignment, getattr(chosen, quantity).mean(), "*", color=colour, markersize=13)
        if np.isfinite(threshold):
            ax.axvline(threshold, color=colour, linestyle="--", linewidth=1)
    ax.axhline(getattr(diagnosis.candidates[PCA], quantity).mean(), color=METHOD_COLOURS[PCA], ls=":", label="PCA")
    ax.set_xscale("symlog", linthresh=0.01, linscale=0.5)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.set(
        xlabel="alignment α", ylabel="nuisance share" if quantity == "nuisance" else "signal kept", xlim=(-0.002, 1500)
    )
    ax.set_ylim(0, None if quantity == "nuisance" else 1.04)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    ax.legend(fontsize=8)
    return ax


def plot_spectrum(ax: Axes, model: Any) -> Axes:
    """A fitted model's eigenvalues.

    >>> import matplotlib.pyplot as plt
    >>> import twoviews as tv
    >>> from twoviews.report.table_figures import plot_spectrum
    >>> wheat = tv.simulate.spectra()  # of eight constituents
    >>> model = tv.JointEmbedding(10).fit(wheat.loc[:, "1100":], replicates=wheat["sample"])
    >>> ax = plot_spectrum(plt.figure().add_subplot(), model)
    >>> [round(float(bar.get_height()), 1) for bar in ax.patches]
    [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.8, 0.6, 0.6]
    """
    ax.bar(np.arange(1, len(model.eigenvalues_) + 1), model.eigenvalues_, color=PALETTE[0])
    shared = isinstance(model, JointEmbedding) or not isinstance(model, Embedder)
    ax.set(xlabel="component", ylabel="share of variance common to the views" if shared else "variance restored")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def plot_loadings(ax: Axes, model: Embedder, names: Sequence[Any] | None = None, most: int = 4) -> Axes:
    """The weights of the first components: curves if the columns' names are numbers, else the heaviest features.

    >>> import matplotlib.pyplot as plt
    >>> import twoviews as tv
    >>> from twoviews.report.table_figures import plot_loadings
    >>> wheat = tv.simulate.spectra()
    >>> model = tv.JointEmbedding(3).fit(wheat.loc[:, "1100":], replicates=wheat["sample"])
    >>> ax = plot_loadings(plt.figure().add_subplot(), model)
    >>> ax.get_xlabel(), [label.get_text() for label in ax.get_yticklabels()]
    ('column (wavelength, for spectra)', ['z1', 'z2', 'z3'])
    """
    W = model.components_[:most] / np.abs(model.components_[:most]).max(axis=1, keepdims=True)
    names = getattr(model, "feature_names_in_", range(W.shape[1])) if names is None else names
    if len(names) != W.shape[1]:
        raise InputError(f"names has {len(names)} values, but the model has {W.shape[1]} features.")
    texts, ticks = pd.Series([str(name) for name in names]), [f"z{i + 1}" for i in range(len(W))]
    axis = pd.to_numeric(texts, errors="coerce").to_numpy()
    if np.isfinite(axis).all() and len(axis) > 2:
        order = np.argsort(axis)
        for i, row in enumerate(W):
            ax.axhline(-2.2 * i, color=GREY, linewidth=0.6)
            ax.plot(axis[order], row[order] - 2.2 * i, color=PALETTE[i % len(PALETTE)], linewidth=0.9)
        ax.set_yticks(-2.2 * np.arange(len(W)), ticks)
        ax.set_xlabel("column (wavelength, for spectra)")
        return ax
    by_weight = np.argsort(-np.abs(W), axis=1)
    heaviest = pd.unique(by_weight[:, :16].T.ravel())[:16]
    heaviest = heaviest[np.argsort(np.abs(W[:, heaviest]).argmax(axis=0), kind="stable")]
    image = ax.imshow(W[:, heaviest].T, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    ax.set_xticks(range(len(W)), ticks)
    ax.set_yticks(range(len(heaviest)), [literal(text) for text in texts[heaviest]], fontsize=8)
    ax.figure.colorbar(image, ax=ax).set_label("weight, relative to the largest")
    return ax
