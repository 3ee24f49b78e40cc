"""Training runs on CIFAR-10 that are scored once and kept, so that a benchmark can be stopped and started again."""

import json
import os
from pathlib import Path

from twoviews.deep import evaluate, train
from twoviews.deep.presets import resolve

CIFAR = Path(os.environ["TWOVIEWS_DATA"]) / "cifar-10-batches-bin"


def scored(folder, views, limit=None, **settings):
    """Clean test accuracies after about so many views of the fast preset. `limit` is for the probe alone."""
    config, _ = resolve(settings)
    steps = round(views / (config.batch_size * config.views))
    out = Path(folder) / f"{config.method if views else config.backbone}-{config.batch_size}-{steps}-{limit or 'all'}"
    if not (out / "scores.json").exists():
        train(CIFAR, out, steps=steps, device="cpu", **settings)
        (out / "scores.json").write_text(json.dumps(evaluate(out, CIFAR, limit=limit)["scores"]["clean"]))
    return {name: 100 * value for name, value in json.loads((out / "scores.json").read_text()).items()}
