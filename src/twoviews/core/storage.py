"""Fitted objects in one safetensors file. Loading builds only this package's own classes and runs no stored code.

The arrays are the file's tensors. Its metadata holds `format_version` and `content`: JSON in which a number, text, null
or list stands for itself, and anything else is an object whose `type` says what it is.

The metadata's `checksum` is a SHA-256 of the content and the tensors, and a file that fails it is refused. Files from
before model format 3 have none.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from twoviews.core.errors import InputError
from twoviews.core.files import atomic, refuse_newer

FORMAT_VERSION = 3
_CLASSES: dict[str, type] = {}


class Storable:
    """Gives an estimator `save`. Its parameters and its public attributes that end in `_` are stored."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("twoviews."):
            _CLASSES[cls.__name__] = cls

    def save(self, path: str | Path) -> None:
        """Write this object to one file, which `twoviews.load` opens."""
        if not self._fitted_attributes():
            raise InputError(f"This {type(self).__name__} is not fitted yet, so there is nothing to save.")
        save(path, {"model": self})

    def _fitted_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_") and not name.startswith("_")}


def save(path: str | Path, objects: dict[str, Any], extra: dict[str, Any] | None = None) -> None:
    tensors: dict[str, np.ndarray] = {}
    content = {"objects": _encode(objects, "", tensors), "extra": _encode(extra or {}, "extra", tensors)}
    write_tensors(path, tensors, content, FORMAT_VERSION)


def write_tensors(path: str | Path, tensors: dict[str, np.ndarray], content: dict[str, Any], version: int) -> None:
    """Every safetensors file of the package, a network's too, is written here."""
    packed = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    metadata = {"format_version": str(version), "content": json.dumps(content)}
    metadata["checksum"] = _checksum(metadata["content"], ((name, packed[name]) for name in sorted(packed)))
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(packed, metadata))


def check_intact(path: str | Path) -> None:
    """Refuse a file that has changed since it was written. One that has no checksum passes."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "checksum" not in metadata or "format_version" not in metadata:
            return
        tensors = ((name, file.get_tensor(name)) for name in sorted(file.keys()))
        if _checksum(metadata.get("content", ""), tensors) != metadata["checksum"]:
            raise InputError(f"{path} is damaged: its contents do not match its checksum. Copy it again.")


def _checksum(content: str, tensors: Iterable[tuple[str, np.ndarray]]) -> str:
    digest = hashlib.sha256(content.encode())
    for name, tensor in tensors:
        stored = tensor.astype(tensor.dtype.newbyteorder("<"), copy=False)  # as safetensors holds it
        digest.update(json.dumps([name, stored.dtype.name, stored.shape]).encode())
        digest.update(stored.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def read_header(path: str | Path) -> dict[str, Any]:
    """A file's content, with its "format_version". Empty if another program wrote the file."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if "format_version" in metadata:
            return json.loads(metadata.get("content", "{}")) | {"format_version": int(metadata["format_version"])}
        return dict(json.loads(metadata.get("twoviews", "{}")))  # as networks of formats 1 and 2 have it
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        with open(path, "rb") as raw:
            foreign = raw.read(9)[8:] != b"{"  # a header is its length, and then JSON
        if foreign and Path(path).suffix != ".safetensors":
            raise InputError(f"{path} is not a model that twoviews can read. Give the folder of a run.") from error
        raise InputError(f"{path} is damaged, or is not a model that twoviews saved ({error}).") from error


def load_objects(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The objects and the extra values that `save` was given."""
    content = read_header(path)
    try:
        refuse_newer(path, content["format_version"], FORMAT_VERSION)
        check_intact(path)
        with safetensors.safe_open(path, "numpy") as file:
            return _decode(content["objects"], file), _decode(content["extra"], file)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a model that twoviews saved ({error}).") from error


def _encode(value: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    def each(values: dict[Any, Any]) -> dict[str, Any]:
        return {str(key): _encode(item, f"{name}.{key}".lstrip("."), tensors) for key, item in values.items()}

    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(each(dict(enumerate(value))).values())
    if isinstance(value, tuple):
        return {"type": "tuple", "items": _encode(list(value), name, tensors)}
    if isinstance(value, dict):
        return {"type": "dict", "items": each(value)}
    if isinstance(value, Storable):
        kind = next(base.__name__ for base in type(value).__mro__ if base in _CLASSES.values())
        parameters = value.get_params(deep=False)  # type: ignore[attr-defined]
        return {"type": kind, "parameters": each(parameters), "fitted": each(value._fitted_attributes())}
    if callable(value) or isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # needed only to fit again
    array = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    if array.dtype.kind in "OU":
        return {"type": "text", "items": array.astype(str).tolist()}
    tensors[name] = np.array(array, order="C")
    return {"type": "array", "tensor": name}


def _decode(value: Any, file: Any) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {key: _decode(item, file) for key, item in values.items()}

    if isinstance(value, list):
        return [_decode(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    match kind := value["type"]:
        case "tuple":
            return tuple(_decode(value["items"], file))
        case "dict":
            return each(value["items"])
        case "text":
            return np.array(value["items"], dtype=object)
        case "array":
            return file.get_tensor(value["tensor"])
    restored = _CLASSES[kind](**each(value["parameters"]))
    vars(restored).update({name: item for name, item in each(value["fitted"]).items() if not name.startswith("_")})
    return restored
