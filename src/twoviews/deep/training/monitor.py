"""Scores of the backbone while it trains, on one fixed sample of items and their views."""

import numpy as np
import torch
from torch.nn import functional as F

from twoviews.core.errors import warn
from twoviews.deep.methods import Batch, Method
from twoviews.deep.training.batches import Batches
from twoviews.evaluate.representation import knn_predict, lidar, rankme, voters

_MOST, _VIEWS = 1024, 4
_SETTLED = 30  # steps after which batch normalisation's running statistics can be trusted


class Monitor:
    def __init__(self, method: Method, batches: Batches, steps: int) -> None:
        self.method, self.batches = method, batches
        # A short run gets a small sample, so that watching it does not cost more than training it.
        count = min(_MOST, max(8, 2 * batches.size, steps * batches.size // 20))
        order = np.random.default_rng(0).permutation(batches.items)
        self.rows = batches.rows(order[:count], "monitor", _VIEWS)
        firsts = batches.rows(order, "monitor", 1)[:, 0]
        self.labelled = firsts[batches.labels[firsts] >= 0][:count]
        self.collapsed = False

    def batch(self, places: np.ndarray) -> Batch:
        """Views of some of the sample, alike at every call and never drawn for training."""
        large = [view for view in self.batches.views if view.size == self.batches.views[0].size]
        views = [large[number % len(large)] for number in range(_VIEWS)]
        rows = self.rows[places]
        return self.batches.batch(rows, self.batches.pixels(rows), views, "monitor", places)

    def view_features(self) -> np.ndarray:
        """items × views × features."""
        encoder, count = self.batches.encoder, len(self.rows)
        parts = np.split(np.arange(count), range(encoder.batch_size, count, encoder.batch_size))
        features = [torch.stack([encoder.forward(view) for view in self.batch(part).views], 1) for part in parts]
        return torch.cat(features).cpu().numpy()

    def measure(self, step: int) -> dict[str, float]:
        encoder, data = self.batches.encoder, self.batches.data
        features = encoder.features(data, self.rows[:, 0])
        scores = {}
        if len(set(labels := self.batches.labels[self.labelled])) > 1:
            same = np.array_equal(self.labelled, self.rows[:, 0])
            bank = features if same else encoder.features(data, self.labelled)
            scores["knn"] = float(np.mean(knn_predict(bank, labels, k=voters(labels)) == labels))
        with torch.no_grad():
            directions = F.normalize(self.method.head.eval()(torch.from_numpy(features).to(encoder.device)))
        scores |= {"rankme": rankme(features), "lidar": lidar(self.view_features())}
        scores["spread"] = (directions - directions.mean(0)).square().sum(1).mean().sqrt().item()
        if step >= _SETTLED and is_collapsed(scores) and not self.collapsed:
            message = f"The embedding has collapsed by step {step:,}: all images look nearly alike to the network."
            warn(f"{message} {self.method.remedy}")
        self.collapsed = step >= _SETTLED and is_collapsed(scores)
        return scores


def is_collapsed(scores: dict[str, float]) -> bool:
    """The head's outputs point one way (`spread` is 1 if they point every way), or the features have one direction."""
    return scores["spread"] < 0.05 or scores["rankme"] < 1.5
