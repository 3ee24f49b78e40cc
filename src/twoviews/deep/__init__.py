"""Deep training: nine methods and one loop. Needs the `deep` extra. The job that runs it is `twoviews.train`."""

from twoviews.core.errors import require
from twoviews.core.names import offered

for _module in ("torch", "tensorboard"):
    require(_module, "deep")

__all__ = ["ImageRun", "evaluate", "gather", "load_run", "train"]
_RUN, _TRAIN = "jobs.image_run", "jobs.train:train_into"
__getattr__ = offered(__name__, ImageRun=_RUN, evaluate=_RUN, load_run=_RUN, train=_TRAIN, gather="deep.distributed")
