"""Training runs on CIFAR-10 that are scored once and kept, so that a benchmark can be stopped and started again."""

import json
from pathlib import Path

from protocols import data_path

from twoviews.deep import evaluate, train
from twoviews.deep.training.presets import resolve

CIFAR = data_path("cifar-10-batches-bin")

# The recipe of lightly's SimCLR example, as our settings.
_VIEWS = {"crop_scale": (0.08, 1.0), "brightness": 0.8, "contrast": 0.8, "saturation": 0.8, "hue": 0.2}
PLAIN = {"batch_size": 256, "views": 2, "view_size": 32, "augment": _VIEWS, "optimizer": "sgd"}
PLAIN |= {"options": {"projector": (512, 128), "temperature": 0.5}}


def scored(folder, views, limit=None, **settings):
    """Clean test accuracies after about so many views of the fast preset. `limit` is for the probe alone.

    The backbone is the smallest, with no readout, so that the gain is the method's own.
    """
    settings["backbone"] = "small-vit" if settings.get("method") == "mae" else "small-cnn"
    config, _ = resolve(settings)
    steps = round(views / (config.batch_size * config.views))
    out = Path(folder) / f"{config.method if views else config.backbone}-{config.batch_size}-{steps}-{limit or 'all'}"
    if not (out / "summary.json").exists():
        train(CIFAR, out, steps=steps, device="cpu", **settings)
    scores = evaluated(out, "clean", limit)["scores"]["clean"]
    return {name: 100 * scores[name] for name in ("linear", "knn")}


def evaluated(run, probe_on, limit):
    kept = run / f"probe-on-{probe_on}.json"
    if not kept.exists():
        kept.write_text(json.dumps(evaluate(run, CIFAR, probe_on=probe_on, limit=limit)))
    return json.loads(kept.read_text())
