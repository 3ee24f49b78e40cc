"""Reports and summaries get passed around, so they do not say where on a disk the inputs lay.

An absolute path is cut to the file's name. A relative one stays as it was typed, so that a command can be repeated.
"""

import shlex
from pathlib import Path
from typing import Any

_PATH_SETTINGS = ("data", "source", "metadata", "like", "init", "cells")
_NOISE_FRAMES = "from:"  # as in --inject from:FOLDER


def shareable_path(value: Any) -> Any:
    """A path, or each of a list of them, as it may be stored. Anything else is returned as it is."""
    if isinstance(value, list | tuple):
        return [shareable_path(each) for each in value]
    if isinstance(value, str | Path) and Path(value).is_absolute():
        return Path(value).name
    return value


def shareable_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A job's settings, with those that are paths as they may be stored."""
    shareable = dict(settings)
    for name, value in settings.items():
        if name in _PATH_SETTINGS:
            shareable[name] = shareable_path(value)
        elif name == "inject" and str(value).startswith(_NOISE_FRAMES):
            shareable[name] = _NOISE_FRAMES + shareable_path(value.removeprefix(_NOISE_FRAMES))
    return shareable


def without_paths(content: Any, paths: list[str]) -> Any:
    """JSON's values, with each of these absolute `paths` cut to its name wherever a text or a command holds it."""
    if isinstance(content, dict):
        return {key: without_paths(value, paths) for key, value in content.items()}
    if isinstance(content, list):
        return [without_paths(value, paths) for value in content]
    if isinstance(content, str):
        for path in sorted(paths, key=len, reverse=True):  # a sheet may lie in the folder of images
            name = shareable_path(path)
            content = content.replace(path, name).replace(shlex.quote(path), shlex.quote(name))
    return content
