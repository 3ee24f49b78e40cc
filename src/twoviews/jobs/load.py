"""Open what twoviews has saved: a model file, or the folder of a run of any kind."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from twoviews.core import storage
from twoviews.core.errors import InputError
from twoviews.core.summary import MODEL, read_summary
from twoviews.jobs.calibrate_run import CalibrationRun
from twoviews.jobs.compare_run import CompareRun
from twoviews.jobs.correct_run import CorrectRun
from twoviews.jobs.results import ResultsRun
from twoviews.jobs.run import Run
from twoviews.jobs.table_run import TableRun
from twoviews.tables import is_table
from twoviews.theory import spectral  # importing a class lets storage restore it

if TYPE_CHECKING:
    from twoviews.jobs.image_run import ImageRun
    from twoviews.linear import AugmentedRidge, JointEmbedding, Reconstruction
    from twoviews.tables.preprocess import Preprocess

    Estimator: TypeAlias = JointEmbedding | Reconstruction | AugmentedRidge | spectral.SpectralContrastive | Preprocess
    Loaded: TypeAlias = TableRun | CorrectRun | CalibrationRun | ImageRun | ResultsRun | Run | Estimator


def load(path: str | Path) -> "Loaded":
    """A saved estimator, or a run, whose `transform` applies to new raw rows or images. No stored code is run.

    >>> import twoviews as tv
    >>> tv.fit(tv.simulate.spectra(), replicates="sample", features="1100:2500", k=3).save("wheat.safetensors")
    >>> tv.load("wheat.safetensors").transform(tv.simulate.spectra(10, seed=1)).shape
    (20, 3)
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the folder of a run, or a saved model.")
    if path.is_file():
        return _model(path)
    summary = read_summary(path)
    if summary["kind"] in ("deep", "frozen"):
        from twoviews.jobs.image_run import open_run

        return open_run(path, summary)
    if summary["kind"] == "comparison":
        return CompareRun(summary, path)
    if summary["kind"] not in ("table", "calibration", "correction"):
        return ResultsRun(summary, path)
    run = _model(path / MODEL)
    if not isinstance(run, Run):
        raise InputError(f"{path / MODEL} does not belong to this run. Copy the folder again.")
    run.summary, run.folder = summary, path.resolve()
    return run


def load_run(path: str | Path) -> Run:
    """For a command that takes RUN DATA."""
    if Path(path).is_file() and is_table(path):
        raise InputError(f"{path} is a table. The run comes first, and then the data.")
    if not isinstance(run := load(path), Run):
        raise InputError(f"{path} holds an estimator, not a run. Give a run's folder, or use twoviews.load in Python.")
    return run


def _model(path: Path) -> Any:
    if storage.read_header(path).keys() & {"encoder", "step"}:
        from twoviews.jobs.image_run import open_model

        return open_model(path)
    objects, extra = storage.load_objects(path)
    if "calibration" in objects:
        return CalibrationRun.restored(objects["calibration"])
    if "correction" in extra:
        return CorrectRun.restored(extra)
    return TableRun.restored(objects, extra) if "preprocess" in objects else objects["model"]
