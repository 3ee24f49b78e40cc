"""The joint embedding of a frozen, public ResNet-18 beside PCA of the same features: CIFAR-10, k = 64.

Each corruption is injected at the severity at which it is scored. 10,000 images are fitted on, and 10,000 scored.
"""

import sys
import tempfile
from pathlib import Path

from _deep import CIFAR

from twoviews.deep import evaluate
from twoviews.deep.frozen import fit_frozen

LIMIT = 10_000

print(f"{'corruption':18}{'probe on':11}{'scored on':11}{'ours':>6}{'PCA':>6}{'gain':>7}")
for corruption in sys.argv[1:] or ("fog:5", "gaussian_noise:3"):
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        fit_frozen(CIFAR, run, backbone="resnet18.a1_in1k", pretrained=True, inject=corruption, limit=LIMIT)
        for probe_on in ("clean", "corrupted"):
            result = evaluate(run, CIFAR, probe_on=probe_on, limit=LIMIT)
            for condition in ("clean", "corrupted"):
                ours, pca = (100 * result[name][condition]["linear"] for name in ("scores", "pca"))
                print(f"{corruption:18}{probe_on:11}{condition:11}{ours:6.1f}{pca:6.1f}{ours - pca:+7.1f}", flush=True)
