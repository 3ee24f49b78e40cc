"""A cell is one run of a study. Its name follows from what it computes, whichever study asks for it."""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.deep.methods import find_method
from twoviews.deep.training.config import SINCE_FORMAT_4
from twoviews.deep.training.presets import resolve
from twoviews.images import Corruption
from twoviews.studies.sweep.study import FRAMES, Keywords, Study, located
from twoviews.studies.sweep.survey import Survey, file_digest, survey


@dataclass(frozen=True)
class Cell:
    folder: Path
    written: Keywords  # as the study has them, with the method and the seed filled in
    data: str
    settings: Keywords  # of `train`, with absolute paths
    scoring: Keywords  # the study's, of `evaluate`
    images: Survey

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def key(self) -> str:
        """The path of its scores among the cells. It names one result."""
        return f"{self.name}/scores-{short_hash(self.scoring)}.json" if self.scoring else f"{self.name}/scores.json"


def cells_of(study: Study, folder: Path) -> list[Cell]:
    """In the study's order, each once."""
    surveyed, digested, folder = functools.cache(survey), functools.cache(file_digest), folder.resolve()
    cells: dict[str, Cell] = {}
    for written in study.combinations:
        settings = located(written, study.base)
        data = settings.pop("data")
        if data != written["data"] and not Path(data).exists():
            raise InputError(f"data names {data}, which does not exist. Paths are relative to the study file.")
        images = surveyed(data, settings.get("channels"))
        contents = {name: digested(name, path) for name, path in settings.items() if name in ("metadata", "init")}
        if (inject := settings.get("inject", "")).startswith(FRAMES):
            contents["inject"] = FRAMES + surveyed(inject.removeprefix(FRAMES), images.channels).digest
        for text in (settings.get("corruption"), inject, study.scoring.get("corruption")):
            _check_channels(text, images.channels)

        # Presets differ with the device. Both readings count, so that the name is the same on any machine.
        on_cpu, on_gpu = (resolve(settings, gpu)[0].flat() | contents for gpu in (False, True))
        for later in set(SINCE_FORMAT_4) - settings.keys():  # so that the cells of earlier sweeps keep their names
            del on_cpu[later], on_gpu[later]
        name = f"{_words(on_cpu)}_{short_hash([images.digest, on_cpu, on_gpu])}"
        if find_method(on_cpu["method"]).needs_labels and not images.test:
            raise InputError(
                f"{on_cpu['method']} trains on the labels, and {data} has no test split, so it would be scored on "
                "labels that it has seen. Put the images in folders named train and test."
            )
        written = written | {"method": on_cpu["method"], "seed": on_cpu["seed"]}
        cells.setdefault(name, Cell(folder / name, written, data, settings, study.scoring, images))
    return list(cells.values())


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()[:10]


def _canonical(value: Any) -> Any:
    """25.0 is 25, and a setting left open is no setting."""
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _words(config: Keywords) -> str:
    inject = "frames" if (config["inject"] or "").startswith(FRAMES) else config["inject"]
    words = [config["method"], config["corruption"] or "clean", inject and f"inject-{inject}", f"seed-{config['seed']}"]
    return "_".join(word.replace(":", "-").replace("_", "-") for word in words if word)


def _check_channels(text: str | None, channels: int) -> None:
    if text and text != "none" and not text.startswith(FRAMES) and not Corruption.parse(text).accepts(channels):
        raise InputError(f"{text} needs RGB or grey images, and these have {channels} channels. Choose another.")
