"""Deep training: seven methods and one loop. Needs the `deep` extra.

summary = train("photos", "run", method="byol", epochs=10)
features = load_run("run").transform(images)
"""

# ruff: noqa: E402
from twoviews.core.errors import require

for _module in ("torch", "tensorboard"):
    require(_module, "deep")

from twoviews.deep.distributed import gather
from twoviews.deep.evaluation import evaluate
from twoviews.deep.run import ImageRun, load_run
from twoviews.deep.training.session import train

__all__ = ["ImageRun", "evaluate", "gather", "load_run", "train"]
