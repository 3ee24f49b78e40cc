"""Joint-embedding and reconstruction self-supervised learning: which to use, how much to augment, and the embedding.

Names are imported on first use, so that `import twoviews` and `twoviews --help` are quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twoviews import cells as cells
    from twoviews import simulate as simulate
    from twoviews.core.errors import DataWarning as DataWarning
    from twoviews.core.errors import InputError as InputError
    from twoviews.diagnosis import diagnose as diagnose
    from twoviews.jobs.advise import advise as advise
    from twoviews.jobs.calibrate import calibrate as calibrate
    from twoviews.jobs.compare import compare as compare
    from twoviews.jobs.correct import correct as correct
    from twoviews.jobs.corrupt import corrupt as corrupt
    from twoviews.jobs.fit import fit as fit
    from twoviews.jobs.load import load as load
    from twoviews.jobs.read import read as read
    from twoviews.jobs.train import train as train
    from twoviews.linear import AugmentedRidge as AugmentedRidge
    from twoviews.linear import Gaussian as Gaussian
    from twoviews.linear import JointEmbedding as JointEmbedding
    from twoviews.linear import Mask as Mask
    from twoviews.linear import Reconstruction as Reconstruction
    from twoviews.linear import Sampled as Sampled
    from twoviews.linear import Stream as Stream
    from twoviews.linear import Thinning as Thinning
    from twoviews.studies.reproduce import reproduce as reproduce
    from twoviews.studies.sweep import sweep as sweep
    from twoviews.tables.preprocess import Preprocess as Preprocess
    from twoviews.theory.graph import AugmentationGraph as AugmentationGraph
    from twoviews.theory.spectral import SpectralContrastive as SpectralContrastive
    from twoviews.theory.thresholds import thresholds as thresholds

__version__ = "0.1.0"

_HOMES = {
    "AugmentationGraph": "theory.graph",
    "AugmentedRidge": "linear",
    "DataWarning": "core.errors",
    "Gaussian": "linear",
    "InputError": "core.errors",
    "JointEmbedding": "linear",
    "Mask": "linear",
    "Preprocess": "tables.preprocess",
    "Reconstruction": "linear",
    "Sampled": "linear",
    "SpectralContrastive": "theory.spectral",
    "Stream": "linear",
    "Thinning": "linear",
    "advise": "jobs.advise",
    "calibrate": "jobs.calibrate",
    "compare": "jobs.compare",
    "correct": "jobs.correct",
    "corrupt": "jobs.corrupt",
    "diagnose": "diagnosis",
    "fit": "jobs.fit",
    "load": "jobs.load",
    "read": "jobs.read",
    "reproduce": "studies.reproduce",
    "sweep": "studies.sweep",
    "thresholds": "theory.thresholds",
    "train": "jobs.train",
}
_MODULES = ("cells", "simulate")
_DEEP = ("advise", "corrupt", "train")  # `import *` must work without the extra that these need
__all__ = [name for name in _HOMES if name not in _DEEP]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"twoviews.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'twoviews' has no attribute {name!r}")
    return getattr(importlib.import_module(f"twoviews.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES, "__version__"]
