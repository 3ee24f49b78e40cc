"""The claims of HaoChen et al. (2021), on a graph small enough to draw and to solve exactly.

The originals are points on two interleaved moons. A view of a point is a point near it, and the augmentation's strength
is how far it may reach. A view's label is its moon.
"""

import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from twoviews.core.errors import require
from twoviews.core.progress import Advance
from twoviews.studies import spectral_figures as figures
from twoviews.studies.result import Result, Topic
from twoviews.theory.graph import AugmentationGraph

POINTS, K, REACH = 160, 4, 0.45
REACHES = np.geomspace(0.04, 3, 40)
SAMPLE_SIZES = (10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120)


def run(*, draws: int, seed: int, advance: Advance) -> Result:
    """`advance` is called with each share of the whole study that has been finished."""
    rng = np.random.default_rng(seed)
    points, labels = make_moons(POINTS, noise=0.06, random_state=int(rng.integers(2**32)))
    graph = AugmentationGraph(nearby(points, REACH))
    best = graph.embedding(K)

    learned, training = train(graph, points, rng, advance=lambda share: advance(0.8 * share))
    root = np.sqrt(graph.weights)[:, None]
    learned = learned @ orthogonal_procrustes(root * learned, root * best)[0]  # the loss cannot see a rotation
    bound = bound_against_reach(points, labels)
    samples = finite_samples(graph, labels, draws, rng)
    advance(0.2)

    headline = {
        "least possible loss": graph.loss(best),
        "the network's loss": graph.loss(learned),
        "its excess, in percent": 100 * (1 - graph.loss(learned) / graph.loss(best)),
        "probe error rate of the network": graph.probe_error(learned, labels),
        "probe error rate of the eigenvectors": graph.probe_error(best, labels),
        "bound on that rate": 2 * graph.probe_bound(labels, K),
        f"strengths, of {len(bound)}, at which the bound holds": (bound.squared_error <= bound.bound + 1e-10).sum(),
    }
    vertices = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "label": labels, "weight": graph.weights})
    for name, f in (("optimal", best), ("network", learned)):
        vertices[[f"{name}_{j + 1}" for j in range(K)]] = f
    return Result(
        name="spectral",
        claim="Contrastive learning computes the top eigenvectors of the augmentation graph.",
        settings={"draws": draws, "seed": seed, "points": POINTS, "k": K, "reach": REACH},
        headline=pd.DataFrame(headline.items(), columns=["quantity", "value"]),
        headline_text=f"{POINTS} points on two moons, embedded in {K} dimensions. Losses and errors are exact.",
        tables={"graph": vertices, "training": training, "bound": bound, "samples": samples},
        topics=[
            Topic(
                "The graph and its eigenvectors",
                "An edge joins two views that can come from one original. The top row colours the views by the best "
                "embedding, whose first coordinate is constant; the bottom row by a trained network, rotated to match.",
                {"graph": figures.eigenvectors(graph, points, labels, best, learned)},
            ),
            Topic(
                "A network converges on them",
                "The network sees only sampled pairs of views. Its loss falls to the graph's optimum, and the share of "
                "each eigenvector that lies outside the span of its outputs falls towards 0.",
                {"training": figures.training(training)},
            ),
            Topic(
                "The bound, from too weak to too strong",
                "Too weak an augmentation breaks the graph into more parts than there are dimensions, and the bound is "
                "infinite. Too strong a one joins the labels. Between them the bound certifies the embedding.",
                {"bound": figures.bound(bound)},
            ),
            Topic(
                "From a sample of originals",
                "The embedding that is best for a sample, scored on the whole population: the median and the middle "
                f"half of {draws} draws.",
                {"samples": figures.samples(samples, graph.probe_error(best, labels))},
            ),
        ],
    )


def nearby(points: np.ndarray, reach: float) -> np.ndarray:
    """The kernel that moves a point to another within `reach`, the nearer the likelier."""
    closeness = (1 - cdist(points, points, "sqeuclidean") / reach**2).clip(min=0)
    return closeness / closeness.sum(axis=1, keepdims=True)


def train(
    graph: AugmentationGraph, points: np.ndarray, rng: np.random.Generator, advance: Advance, steps: int = 1500
) -> tuple[np.ndarray, pd.DataFrame]:
    """Fit a small network to sampled positive pairs. Returns its embedding of every view, and its progress."""
    torch = require("torch", "deep")
    from twoviews.deep.losses import spectral_contrastive_loss

    inputs = torch.tensor((points - points.mean(axis=0)) / points.std(axis=0), dtype=torch.float32)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**32)))
        nn = torch.nn
        network = nn.Sequential(nn.Linear(2, 64), nn.GELU(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, K))
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps, pct_start=0.1)
    # Drawing an edge by its weight is drawing an original and two views of it.
    edges = rng.choice(graph.n_views**2, (steps, 1024), p=graph.pair_weights().ravel())
    firsts, seconds = map(torch.from_numpy, np.divmod(edges, graph.n_views))

    least, vectors, root = graph.loss(graph.embedding(K)), graph.eigenvectors(K), np.sqrt(graph.weights)[:, None]
    watched, rows = set(np.geomspace(1, steps, 60).round()), []
    for step in range(steps):
        z = network(inputs)
        if step + 1 in watched:
            f = z.detach().double().numpy()
            inside = np.square(np.linalg.qr(root * f)[0].T @ vectors).sum(axis=0)
            missing = {f"missing_{j + 1}": 1 - share for j, share in enumerate(inside)}
            rows.append({"step": step + 1, "loss": graph.loss(f), "excess_loss": graph.loss(f) - least, **missing})
        optimiser.zero_grad()
        spectral_contrastive_loss(z[firsts[step]], z[seconds[step]]).backward()
        optimiser.step()
        schedule.step()
        advance(1 / steps)
    return f, pd.DataFrame(rows)


def bound_against_reach(points: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    rows = []
    for reach in REACHES:
        graph = AugmentationGraph(nearby(points, reach))
        rows.append(
            {
                "reach": reach,
                "cross_label_weight": graph.cross_label_weight(labels),
                "gap": 1 - graph.eigenvalues(K + 1)[K],
                "bound": graph.probe_bound(labels, K),
                "squared_error": graph.probe_error(graph.embedding(K), labels, squared=True),
                "error_rate": graph.probe_error(graph.embedding(K), labels),
            }
        )
    return pd.DataFrame(rows)


def finite_samples(graph: AugmentationGraph, labels: np.ndarray, draws: int, rng: np.random.Generator) -> pd.DataFrame:
    """Minimise the loss of n originals drawn with replacement, over all embeddings, and score it on the population."""
    least, rows = graph.loss(graph.embedding(K)), []
    for n in SAMPLE_SIZES:
        for draw in range(draws):
            f = AugmentationGraph(graph.kernel[rng.integers(graph.n_originals, size=n)]).embedding(K)
            loss, error = graph.loss(f), graph.probe_error(f, labels)
            rows.append({"originals": n, "draw": draw, "loss": loss, "excess_loss": loss - least, "error_rate": error})
    return pd.DataFrame(rows)
