"""The uploads, read as the jobs read them. The latest readings are kept, since a large workbook takes seconds."""

import json
import warnings
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from twoviews.app.jobs import JOBS
from twoviews.core.errors import DataWarning
from twoviews.dataset.options import FileOptions, ReadOptions
from twoviews.dataset.reading import Dataset, read_dataset
from twoviews.dataset.suggestion import row_conditions

FILE_OPTIONS = {each.name for each in fields(FileOptions)}


@dataclass(frozen=True)
class Reading:
    dataset: Dataset
    warnings: list[str]
    first_rows: dict[str, list[str]]  # of the columns that the page shows
    conditions: list[str]  # that could pick QCs or blanks


def read(folder: Path, tables: list[str], options: dict[str, Any], job: str | None = None) -> Reading:
    """With the options of a job, or without one by those alone that concern the file."""
    if job in (None, "predict"):
        job, options = None, {name: value for name, value in options.items() if name in FILE_OPTIONS}
    return _read(folder, tuple(tables), json.dumps(options, sort_keys=True), job)


@lru_cache(maxsize=3)
def _read(folder: Path, tables: tuple[str, ...], options_as_json: str, job: str | None) -> Reading:
    given = json.loads(options_as_json)
    if "metadata" in given:
        given["metadata"] = folder / given["metadata"]
    options = (JOBS[job].options if job else ReadOptions).of(given)
    assert isinstance(options, ReadOptions)
    paths = [folder / table for table in tables]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        partial_sheet = job in (None, "calibrate")  # reference values may be lacking for some samples
        dataset = read_dataset(paths if len(paths) > 1 else paths[0], options, partial_sheet=partial_sheet)
    said = [str(each.message.args[0]) for each in caught if isinstance(each.message, DataWarning)]
    return Reading(dataset, list(dict.fromkeys(said)), dataset.first_rows(), row_conditions(dataset))
