"""Each published preset takes two optimiser steps with its real backbone and heads, at a batch size that fits."""

import time

import torch
from protocols import data_path

from twoviews.deep.training.presets import resolve
from twoviews.deep.training.session import prepare

DATA = data_path()
CASES = {
    "paper-cifar10": ("cifar-10-batches-bin", 8, ("simclr", "byol", "vicreg", "supervised")),
    "spectral-cifar10": ("cifar-10-batches-bin", 8, ("spectral",)),
    "paper-imagenet": ("flower_photos", 2, ("byol", "dino", "mae")),
}

for preset, (source, batch_size, methods) in CASES.items():
    for method in methods:
        config, _ = resolve({"preset": preset, "method": method, "batch_size": batch_size, "limit": 32})
        trainer, _ = prepare(DATA / source, config, torch.device("cpu"))
        weights = list(trainer.method.backbone.parameters())
        before, start = [weight.detach().clone() for weight in weights], time.process_time()
        losses = [trainer.step(batch, step, 100).item() for step, batch in enumerate(trainer.batches.steps(0, 2))]
        moved = sum(not torch.equal(old, new) for old, new in zip(before, weights, strict=True))
        print(
            f"{preset:17}{method:11}{config.backbone:9}{sum(map(torch.numel, weights)) / 1e6:5.1f}M weights, "
            f"batch {batch_size}: losses {losses[0]:.3f}, {losses[1]:.3f}; {moved} of {len(weights)} tensors moved; "
            f"{(time.process_time() - start) / 2:.1f} s a step",
            flush=True,
        )
