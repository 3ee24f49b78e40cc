"""A finished run on images, ready to embed new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core import progress as console
from twoviews.core.errors import InputError
from twoviews.core.private import shareable_path
from twoviews.core.progress import Progress, no_progress
from twoviews.core.storage import load_objects, read_header
from twoviews.core.summary import EMBEDDING, MODEL, describe_run, read_summary
from twoviews.deep.device import choose_device
from twoviews.deep.encoder import Encoder
from twoviews.deep.evaluation import accuracies, own_sheet, sheet_beside
from twoviews.deep.hardening import Hardening
from twoviews.images import ImageSet
from twoviews.images.readers import ImageSource
from twoviews.jobs.run import Run
from twoviews.tables import read_table
from twoviews.theory import spectral  # noqa: F401  (importing a class lets storage restore it)

PROJECTION = "projection.safetensors"


@dataclass(repr=False, eq=False)
class ImageRun(Run):
    """A trained backbone (kind "deep"), or a frozen one with a closed form on its features (kind "frozen").

    >>> import twoviews as tv
    >>> pixels, _ = tv.simulate.images(24)
    >>> from twoviews.deep import train
    >>> _ = train(pixels, "encoder", backbone="small-cnn", steps=1, readout=False)
    >>> run = tv.load("encoder")
    >>> run.transform(tv.simulate.images(5, seed=1)[0]).shape
    (5, 512)
    >>> list(run.embed(pixels))[:3]
    ['file', 'z1', 'z2']
    """

    summary: dict[str, Any]
    encoder: Encoder
    projection: Any = None  # of a frozen run: the fitted embedder
    baseline: Any = None  # and PCA of the same features
    folder: Path | None = None
    device: str = "auto"  # where it computes, in float32, unless a call names another

    @cached_property
    def embedding(self) -> pd.DataFrame:
        """Of a frozen run: the fitted images, as in embedding.csv."""
        if self.projection is None:
            raise AttributeError("A trained run stores no embedding. `embed(images)` computes one.")
        count = len(self.projection.mean_ if isinstance(self.projection, Hardening) else self.projection.eigenvalues_)
        table = read_table(self._stored() / EMBEDDING, [f"z{j + 1}" for j in range(count)])
        return embedding_frame(table.others, table.matrix())

    def transform(self, images: ImageSource) -> np.ndarray:
        """images × features, float32. `images` is a path, or an array or tensor: uint8, or floats in [0, 1].

        Arrays are N × C × H × W, N × H × W × C or N × H × W, of any size. Other values are scaled as in training.
        So are floats in [0, 1], if that is a quarter or more of the training images' own range.
        """
        return self._embedding(self.read(images), no_progress, None)

    def embed(
        self,
        source: ImageSource,
        progress: Progress = console.progress,
        device: str | None = None,
        metadata: str | Path | None = None,
    ) -> pd.DataFrame:
        """One row for each readable image of every split: its name in "file", then z1…zk.

        `metadata` is for a run whose sample sheet grouped files into channels: such a sheet for these images.
        """
        if metadata and not self.encoder.reading.get("channel_files"):
            raise InputError("This run reads each file as an image, so it has no use for --metadata. Leave it out.")
        images = self.read(source, metadata=metadata)
        return embedding_frame(pd.DataFrame({"file": images.names}), self._embedding(images, progress, device))

    def evaluate(
        self,
        images: ImageSource,
        device: str | None = None,
        *,
        corruption: str | None = None,
        probe_on: str | None = None,
        metadata: str | Path | None = None,
        label: str | None = None,
        replicates: str | None = None,
        batch_key: str | Sequence[str] | None = None,
        protect: str | Sequence[str] | None = None,
        limit: int | None = None,
        progress: Progress = console.progress,
    ) -> dict[str, Any]:
        """The accuracy of a linear probe and of kNN on labelled images, with the options of `twoviews evaluate`.

        Returns what `--json` prints. A frozen run's result also has the scores of the network's "plain" features, and
        of their "pca".
        """
        return accuracies(
            self._on(device),
            self.summary,
            self._maps(),
            images,
            corruption=corruption,
            probe_on=probe_on,
            metadata=metadata,
            label=label,
            replicates=replicates,
            batch_key=batch_key,
            protect=protect,
            limit=limit,
            progress=progress,
        )

    def _maps(self) -> dict[str, Any]:
        """What is applied to the encoder's features before they are scored, by the name of its scores."""
        return {"scores": self.projection} | ({"plain": None, "pca": self.baseline} if self.baseline else {})

    def read(
        self,
        source: ImageSource,
        *,
        split: str | None = None,
        limit: int | None = None,
        metadata: str | Path | None = None,
    ) -> ImageSet:
        """Images at the size, channels and scale of the training images: one split or all, and at most `limit`."""
        if self.encoder.reading.get("channel_files"):
            metadata = metadata or own_sheet(self.summary, source)
        return self.encoder.read(source, split=split, limit=limit, metadata=metadata)

    def _on(self, device: str | None) -> Encoder:
        return self.encoder.to(choose_device(device or self.device))

    def _embedding(self, images: ImageSet, progress: Progress, device: str | None) -> np.ndarray:
        with progress("Embedding", len(images)) as advance:
            features = self._on(device).features(images, advance=advance)
        return features if self.projection is None else self.projection.transform(features)

    def _save_model(self, path: Path) -> None:
        if self.projection is not None:
            raise InputError("A frozen run's model is two files, the backbone and its map. Save it as a folder.")
        self.encoder.save(path)

    def _about(self) -> str:
        return f"{self.summary['config'].get('method', 'encoder')}, {self.encoder.backbone.name}"


def open_run(folder: Path, summary: dict[str, Any], device: str = "auto") -> ImageRun:
    if summary["kind"] == "table":
        raise InputError(f"{folder} was fitted to a table, not to images. Open it with twoviews.load.")
    if summary["kind"] not in ("deep", "frozen"):
        raise InputError(f"{folder} holds results of kind {summary['kind']!r}, and no encoder. Open its report.html.")
    maps = load_objects(folder / PROJECTION)[0] if summary["kind"] == "frozen" else {}
    encoder = Encoder.load(folder / MODEL)
    return ImageRun(summary, encoder, maps.get("model"), maps.get("baseline"), folder.resolve(), device)


def open_model(path: Path) -> ImageRun:
    """A network's file. It stands for its whole run if that has a map, without which the features would be others."""
    if "step" in read_header(path):
        raise InputError(f"{path} is a checkpoint, from which `twoviews train` resumes. Open the run's folder.")
    if path.name == MODEL and path.with_name(PROJECTION).exists():
        return load_run(path.parent)
    return ImageRun({"kind": "deep", "config": {}}, Encoder.load(path))


def load_run(folder: str | Path, device: str = "auto") -> ImageRun:
    """Open the folder of a run of kind "deep" or "frozen". It computes in float32, on the GPU if there is one.

    >>> import twoviews as tv
    >>> from twoviews.deep import load_run, train
    >>> pixels, _ = tv.simulate.images(24)
    >>> _ = train(pixels, "encoder", backbone="small-cnn", steps=1, readout=False)
    >>> load_run("encoder", device="cpu").transform(pixels).shape
    (24, 512)
    """
    run = open_run(Path(folder), read_summary(Path(folder)), device)
    run.encoder.to(choose_device(device))
    return run


def evaluate(
    run: str | Path,
    images: ImageSource,
    *,
    corruption: str | None = None,
    probe_on: str | None = None,
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    protect: str | Sequence[str] | None = None,
    limit: int | None = None,
    device: str = "auto",
    progress: Progress = console.progress,
) -> dict[str, Any]:
    """Score the stored `run` on labelled images, with the options of `twoviews evaluate`. Returns what `--json` prints.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> from twoviews.deep import evaluate, train
    >>> pixels, labels = tv.simulate.images(60)
    >>> np.savez("shapes.npz", images=pixels, labels=labels)
    >>> _ = train("shapes.npz", "encoder", backbone="small-cnn", steps=0, readout=False)
    >>> scores = evaluate("encoder", "shapes.npz", corruption="fog:5")["scores"]
    >>> scores["clean"]["linear"] > scores["corrupted"]["linear"] + 0.2
    True
    """
    return load_run(run, device).evaluate(
        images,
        corruption=corruption,
        probe_on=probe_on,
        metadata=metadata,
        label=label,
        replicates=replicates,
        batch_key=batch_key,
        protect=protect,
        limit=limit,
        progress=progress,
    )


def describe_images_run(kind: str, source: ImageSource, encoder: Encoder, content: dict[str, Any]) -> dict[str, Any]:
    """The summary of a run on images, with what `evaluate` needs to find their sample sheet again."""
    where: dict[str, Any] = {"source": None}
    if isinstance(source, str | Path):
        where = {"source": shareable_path(source), **sheet_beside(source, content["config"].get("metadata"))}
    return describe_run(kind, content | where | {"encoder": encoder.description()}, "torch", "timm")


def embedding_frame(about: pd.DataFrame, embedding: np.ndarray) -> pd.DataFrame:
    columns = [f"z{number}" for number in range(1, embedding.shape[1] + 1)]
    return pd.concat([about, pd.DataFrame(embedding, columns=columns)], axis=1)
