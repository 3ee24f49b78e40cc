"""The joint embedding of a frozen, public ResNet-18 beside PCA of the same features: CIFAR-10, k = 64.

Each corruption is injected at the severity at which it is scored. 5,000 images are fitted on, and 5,000 scored.

    python benchmarks/deep_frozen.py FOLDER [CORRUPTION ...]
"""

import sys
from pathlib import Path

from _deep import CIFAR, evaluated

import twoviews as tv

LIMIT = 5000

print(f"{'corruption':18}{'probe on':11}{'scored on':11}{'ours':>6}{'PCA':>6}{'gain':>7}")
for corruption in sys.argv[2:] or ("fog:5", "gaussian_noise:3"):
    run = Path(sys.argv[1]) / f"frozen-{corruption.replace(':', '-')}"
    if not run.exists():
        tv.fit(CIFAR, run, backbone="resnet18.a1_in1k", pretrained=True, inject=corruption, limit=LIMIT)
    for probe_on in ("clean", "corrupted"):
        result = evaluated(run, probe_on, LIMIT)
        for condition in ("clean", "corrupted"):
            ours, pca = (100 * result[name][condition]["linear"] for name in ("scores", "pca"))
            print(f"{corruption:18}{probe_on:11}{condition:11}{ours:6.1f}{pca:6.1f}{ours - pca:+7.1f}", flush=True)
