"""A study file, and the combinations of settings that it stands for."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError, near_misses
from twoviews.core.files import refuse_newer
from twoviews.deep.training.config import LENGTHS, flatten, parse_assignment, parse_size
from twoviews.deep.training.presets import resolve
from twoviews.images import Corruption

FORMAT_VERSION = 1
MOST_CELLS = 20_000
FRAMES = "from:"

Keywords = dict[str, Any]
Changes = Mapping[str, Any] | Sequence[str] | None  # values by name, or texts as for --set

_SCORING = ("corruption", "limit", "probe_on")
_ELSEWHERE = {
    **dict.fromkeys(("out", "device", "overwrite", "scheduler", "cells"), "Give it on the command line."),
    **dict.fromkeys(("config", "set"), "Write the settings themselves, such as options.temperature = 0.1."),
    "images": 'Name the images as data = "photos".',
    "seeds": "Write seed = [0, 1, 2].",
}


@dataclass(frozen=True)
class Study:
    name: str
    base: Path  # to which its paths are relative
    combinations: list[Keywords]  # each has "data", and settings that `train` accepts
    scoring: Keywords  # of `evaluate`
    changes: Keywords  # to the file


def read_study(path: Path, changes: Changes = None, base: Path | None = None) -> Study:
    """Read and check a study. `changes` replace its values in every grid, with paths from the current folder."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f'{path} is not a file. Give a study: TOML with lines such as data = "photos".') from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f'{path} is not TOML in UTF-8: {error}. Write lines such as method = "byol".') from error
    version = content.pop("format_version", FORMAT_VERSION)
    if type(version) is not int:
        raise InputError(f"{path}: format_version is {version!r}. Write {FORMAT_VERSION}, or leave it out.")
    refuse_newer(path, version, FORMAT_VERSION)
    if not isinstance(changes, Mapping):
        texts = [changes] if isinstance(changes, str) else changes or ()
        changes = {name: value for text in texts for name, value in parse_assignment(text).items()}
    changes = flatten(changes)
    try:
        grids, scoring = _grids(content, located(changes, Path.cwd()))
        combinations = [combination for grid in grids for combination in _combinations(grid)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return Study(path.stem, (base or path.parent).absolute(), combinations, scoring, changes)


def located(settings: Mapping[str, Any], base: Path) -> Keywords:
    """The same settings with absolute paths."""

    def place(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(place(name, item) for item in value)
        if not isinstance(value, str) or value.startswith("torchvision:"):
            return value
        if name == "inject" and value.startswith(FRAMES) and value != FRAMES:
            return FRAMES + place("data", value.removeprefix(FRAMES))
        return str((base / Path(value).expanduser()).resolve()) if name in ("data", "metadata", "init") else value

    return {name: place(name, value) for name, value in settings.items()}


def _grids(content: Keywords, changes: Keywords) -> tuple[list[Keywords], Keywords]:
    """Each [[grid]] laid over the top of the file, and the settings of the scoring."""
    blocks = content.pop("grid", [{}])
    if not (isinstance(blocks, list) and blocks and all(isinstance(block, dict) for block in blocks)):
        raise InputError("Start each grid with a line [[grid]], in double brackets.")
    if any(name.startswith("evaluate.") for block in blocks for name in flatten(block)):
        raise InputError("All cells are scored alike, so move the evaluate settings above the first [[grid]].")
    grids = [_over(_over(flatten(content), flatten(block)), changes) for block in blocks]
    scoring = {name.removeprefix("evaluate."): value for name, value in grids[0].items() if "evaluate." in name}
    grids = [{name: value for name, value in grid.items() if "evaluate." not in name} for grid in grids]
    count = sum(math.prod(len(value) for value in grid.values() if isinstance(value, tuple)) for grid in grids)
    if count > MOST_CELLS:
        raise InputError(f"The lists multiply to {count:,} cells, and the most is {MOST_CELLS:,}. Shorten them.")
    return grids, _checked_scoring(scoring)


def _over(below: Keywords, above: Keywords) -> Keywords:
    """A length replaces another, in whichever unit."""
    replaced = LENGTHS if above.keys() & set(LENGTHS) else ()
    return {name: value for name, value in below.items() if name not in replaced} | above


def _checked_scoring(scoring: Keywords) -> Keywords:
    for name, value in scoring.items():
        if name not in _SCORING:
            raise InputError(f"There is no setting 'evaluate.{name}'. {near_misses(name, _SCORING)}")
        if isinstance(value, tuple):
            raise InputError(f"All cells are scored alike, so evaluate.{name} cannot be a list. Give one value.")
    if type(limit := scoring.get("limit", 1)) is not int or limit < 1:
        raise InputError(f"evaluate.limit must be a whole number of at least 1, and is {limit!r}.")
    if scoring.get("probe_on", "clean") not in ("clean", "corrupted"):
        raise InputError(f'evaluate.probe_on must be "clean" or "corrupted", and is {scoring["probe_on"]!r}.')
    if scoring.get("corruption", "none") != "none":
        # `evaluate`'s own default would fit a clean cell's probe on other images than a corrupted cell's.
        return {"probe_on": "corrupted"} | scoring | {"corruption": str(Corruption.parse(str(scoring["corruption"])))}
    return scoring


def _combinations(grid: Keywords) -> Iterator[Keywords]:
    axes = {name: value if isinstance(value, tuple) else (value,) for name, value in grid.items()}
    for name, values in axes.items():
        if name in _ELSEWHERE:
            raise InputError(f"{name} is not a key of a study. {_ELSEWHERE[name]}")
        if not values:
            raise InputError(f"{name} is an empty list, which leaves no cells. Give it a value, or remove it.")
        if any(isinstance(value, dict) for value in values):
            raise InputError(f"{name} is a list of tables. For several grids, start each with a line [[grid]].")
    if not all(isinstance(value, str) and value for value in axes.get("data", [None])):
        raise InputError('Name the images with a line such as data = "photos".')
    for values in itertools.product(*axes.values()):
        settings = flatten(dict(zip(axes, values, strict=True)))
        data, settings = settings.pop("data"), _with_noise(settings)
        if isinstance(settings.get("size"), str):
            settings["size"] = parse_size(settings["size"])
        try:
            resolve(settings)
        except InputError as error:
            raise InputError(f"{error}{_remedy(str(error), grid)}") from error
        yield {"data": data, **settings}


def _remedy(message: str, grid: Keywords) -> str:
    """What a study adds to `train`'s own advice."""
    for name, value in grid.items():
        if message.startswith(f"{name} must be a list") and isinstance(value, tuple) and not isinstance(value[0], list):
            return f" In a study a list is an axis, so write {name} = [{list(value)}] for one value."
    if message.startswith("There is no setting 'options.") and isinstance(grid.get("method"), tuple):
        return " An option of one method goes in a [[grid]] with only that method."
    return ""


def _with_noise(settings: Keywords) -> Keywords:
    """Turn corruption, severity and inject into `train`'s corruption and inject. Those that are none are left out."""
    given, severity, inject = settings.get("corruption"), settings.get("severity"), settings.get("inject", "none")
    kind = corruption = None
    if severity is not None and (type(severity) is not int or not 0 <= severity <= 5):
        raise InputError(f"severity must be a whole number from 1 to 5, or 0 for clean images, and is {severity!r}.")
    if severity is not None and (given is None or ":" in str(given)):
        raise InputError('severity goes with the bare name of a corruption, such as corruption = "fog".')
    if given not in (None, "none"):
        parsed = Corruption.parse(str(given) if severity is None else f"{given}:{severity or 1}")
        kind, corruption = parsed.name, None if severity == 0 else str(parsed)

    if type(inject) is int and inject and kind is None:
        raise InputError(
            f"inject = {inject} injects the cell's own corruption, and a cell has none. Name one, as in inject = "
            '"fog:2", or write clean images as corruption = "fog" with severity = 0.'
        )
    if type(inject) is int:
        inject = f"{kind}:{inject}" if inject else "none"
    if not isinstance(inject, str) or inject == FRAMES:
        raise InputError(f'inject must be like "fog:2", "from:FOLDER", "none" or a severity, and is {inject!r}.')
    if inject != "none" and not inject.startswith(FRAMES):
        inject = str(Corruption.parse(inject))
    rest = {name: value for name, value in settings.items() if name != "severity"}
    rest |= {"corruption": corruption, "inject": None if inject == "none" else inject}
    return {name: value for name, value in rest.items() if value is not None}
