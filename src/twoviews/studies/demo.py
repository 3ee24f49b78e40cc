"""Three embeddings of scikit-learn's digits, as two simulated instruments would record them."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from twoviews.core.errors import InputError
from twoviews.core.files import atomic, refuse_existing
from twoviews.evaluate.representation import linear_probe
from twoviews.evaluate.scores import within_share
from twoviews.linear import JointEmbedding, Reconstruction
from twoviews.report.page import panel
from twoviews.report.table_figures import plot_embedding

DESCRIPTION = (
    "Handwritten digits, each recorded on two simulated instruments that add their own uneven, drifting background.\n"
    "The 8 components are fitted without labels, and scored on digits that the fit never saw."
)


def demo(out: str | Path, overwrite: bool = False) -> dict[str, dict[str, float]]:
    """Draw the picture `out`, and return each method's scores."""
    out = Path(out)
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out is {out}. It must end in .png, .pdf or .svg.")
    scores, figure = compare()
    with atomic(out) as new:
        figure.savefig(new, dpi=110)
        if out.is_file() and out.read_bytes() != new.read_bytes():  # drawing the same picture again loses nothing
            refuse_existing(out, overwrite)
    return scores


def compare() -> tuple[dict[str, dict[str, float]], Figure]:
    images, digits = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    item, instrument = np.tile(np.arange(len(images)), 2), np.repeat([0, 1], len(images))
    patterns = gaussian_filter(rng.normal(size=(8, 8, 8)), (0, 1, 1)).reshape(8, 64)
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
    background = 60 * instrument[:, None] * patterns[0] + 14 * rng.normal(size=(len(item), 7)) @ patterns[1:]
    X, y = images[item] + background + rng.normal(size=background.shape), digits[item]
    seen = (rng.random(len(images)) < 0.7)[item]

    models = {
        "PCA": Reconstruction(8).fit(X[seen]),
        "Reconstruction": Reconstruction(8).fit(X[seen], replicates=item[seen]),
        "Joint embedding": JointEmbedding(8).fit(X[seen], replicates=item[seen]),
    }
    scores, figure = {}, panel(10.5, 6)
    for (name, model), axes in zip(models.items(), figure.subplots(2, 3).T, strict=True):
        Z, train, test = model.transform(X), seen & (instrument == 0), ~seen & (instrument == 1)
        accuracy = linear_probe(Z[train], y[train]).score(Z[test], y[test])
        scores[name] = {"accuracy, instrument A to B": accuracy, "nuisance share": within_share(Z[~seen], item[~seen])}
        colours = {"instrument": np.array(["A", "B"])[instrument], "digit": y}
        for ax, (label, values) in zip(axes, colours.items(), strict=True):
            plot_embedding(ax, Z[~seen], values[~seen], label, legend=name == "Joint embedding").set(
                xticks=[], yticks=[]
            )
        axes[0].set_title(f"{name}: {accuracy:.0%} accuracy")
    figure.suptitle("Digits on two simulated instruments")
    return scores, figure
