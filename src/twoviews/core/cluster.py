"""Dask: telling its collections without importing it, and the connection behind --scheduler."""

from typing import Any

from twoviews.core.errors import InputError, require
from twoviews.core.progress import note

CONNECT_SECONDS = 10


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def connect(address: str) -> Any:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from error
    if not client.nthreads():
        note(f"The scheduler at {address} has no workers yet. Waiting for one: start it with `dask worker {address}`.")
    return client
