"""Parquet: one file, or a folder of parts with or without key=value subfolders."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from twoviews.core.errors import InputError, listing
from twoviews.tables._source import CHUNK_VALUES, Advance, Read, Spill, check_names, check_shape, check_whole, parsing

# Each column costs time in each pass, so a wide table is decoded once, into a scratch file, unless it has more values.
WIDE, MOST_SPILLED = 500, 2**27


def parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder, part 2 before part 10."""
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".pq")
        and path.is_file()
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq")


def whole(path: Path) -> pd.DataFrame:
    files = parts(path) if path.is_dir() else [path]
    with parsing(path, "Parquet"):
        check_whole(path, sum(8 * about.num_rows * about.num_columns for about in map(pq.read_metadata, files)))
        return pd.concat(map(pd.read_parquet, files))


class ParquetReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = parts(path) if path.is_dir() else [path]
        schemas, n_rows = [], 0
        for file in self._files:
            with parsing(file, "Parquet"), pq.ParquetFile(file) as reader:
                schemas.append(reader.schema_arrow)
                n_rows += reader.metadata.num_rows
            if differing := set(schemas[0].names) ^ set(schemas[-1].names):
                raise InputError(
                    f"{self._files[0]} and {file} differ in the columns {listing(sorted(differing))}. "
                    "A folder must hold the parts of one table only."
                )
        check_names(path, schemas[0].names)
        check_shape(path, n_rows, len(schemas[0]))
        with parsing(path, "one Parquet table"):
            self._schema = pa.unify_schemas(schemas, promote_options="permissive")
        about = schemas[0].pandas_metadata or {}
        categories = [
            column["field_name"] for column in about.get("columns", ()) if column["pandas_type"] == "categorical"
        ]
        self._index = about.get("index_columns", ())
        self._ids = [*self._index, *categories]
        self.columns = list(dict.fromkeys([*_ranges(schemas[0]), *self._schema.names, *self._keys(self._files[0])]))

    @property
    def stored(self) -> list[str]:
        """The columns that the files hold. Those of a frame's index come first, as they do for a frame in memory."""
        return sorted(self._schema.names, key=lambda name: name not in self._index)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The `stored` columns, a few rows at a time."""
        for file in self._files:
            for batch in self._batches(file, self.stored):
                yield batch.select(self.stored).replace_schema_metadata().to_pandas(types_mapper=pd.ArrowDtype)

    def head(self, n_rows: int, n_columns: int) -> pd.DataFrame:
        names = self.stored[:n_columns]
        with (
            parsing(self._path, "Parquet"),
            pq.ParquetFile(self._files[0], buffer_size=2**16, pre_buffer=False) as file,
        ):
            batch = next(file.iter_batches(n_rows, columns=names), None)
        return pd.DataFrame(columns=names) if batch is None else batch.replace_schema_metadata().to_pandas()[names]

    def numeric(self, among: Sequence[str]) -> list[str]:
        found = {field.name for field in self._schema if _is_number(field.type)}
        return [name for name in among if name in found and name not in self._ids]

    def load(self, features: list[str], advance: Advance) -> tuple[pd.DataFrame, Read]:
        types = {field.name: field.type for field in self._schema}
        for name in features:
            if name not in types or not _is_number(types[name]):
                raise InputError(
                    f"Column {name!r} of {self._path} is stored as {types.get(name, 'a folder name')}, not as numbers. "
                    "Convert it, or leave it out of the fit with --ignore."
                )
        dtype = np.float32 if all(types[name] == pa.float32() for name in features) else np.float64
        chosen = set(features)
        others = [name for name in self._schema.names if name not in chosen]

        def read() -> Iterator[np.ndarray]:
            for file in self._files:
                for batch in self._batches(file, features):
                    chunk = np.empty((len(features), len(batch)), dtype)
                    for values, column in zip(chunk, batch.select(features).columns, strict=True):
                        values[:] = column.to_numpy(zero_copy_only=False)
                    yield chunk.T

        frame = pd.concat([self._frame(file, others) for file in self._files], ignore_index=True)
        if len(features) < WIDE or len(frame) * len(features) > MOST_SPILLED:
            return frame, read
        spill = Spill(len(features), dtype)
        for file in self._files:
            rows = self._by_columns(file, features, dtype)
            for part in np.array_split(rows, 1 + rows.size // CHUNK_VALUES):
                spill.append(part)
            advance(len(rows))
        pa.default_memory_pool().release_unused()
        return frame, spill.read

    def _by_columns(self, file: Path, names: list[str], dtype: Any) -> np.ndarray:
        """All the file's rows. An open column takes much memory, so few are open at once."""
        with parsing(file, "Parquet"), pq.ParquetFile(file, pre_buffer=False) as reader:
            columns = np.empty((len(names), reader.metadata.num_rows), dtype)
            for first in range(0, len(names), step := int(np.clip(2**20 // max(columns.shape[1], 1), 1, 2000))):
                some = names[first : first + step]
                for values, column in zip(columns[first:], reader.read(some).select(some).columns, strict=False):
                    values[:] = column.to_numpy()
        return columns.T

    def _batches(self, file: Path, names: list[str]) -> Iterator[pa.RecordBatch]:
        # Unbuffered, a whole row group would be held: a million rows as pandas writes them.
        buffer = max(4096, min(1 << 18, (1 << 25) // len(names)))
        with parsing(file, "Parquet"), pq.ParquetFile(file, buffer_size=buffer, pre_buffer=False) as reader:
            for group in range(reader.num_row_groups):
                yield from reader.iter_batches(max(256, CHUNK_VALUES // len(names)), [group], names)

    def _frame(self, file: Path, names: list[str]) -> pd.DataFrame:
        with parsing(file, "Parquet"), pq.ParquetFile(file) as reader:
            table, n_rows = reader.read(names), reader.metadata.num_rows
        # Arrow's types keep whole numbers whole where some are missing.
        columns = {name: pd.arrays.ArrowExtensionArray(_decoded(table[name])) for name in names}
        ranges = {name: span for name, span in _ranges(table.schema).items() if len(span) == n_rows}
        frame = pd.DataFrame(ranges | self._keys(file) | columns, index=pd.RangeIndex(n_rows))
        return frame[[name for name in self.columns if name in frame]]

    def _keys(self, file: Path) -> dict[str, str | None]:
        pairs = (folder.split("=", 1) for folder in file.relative_to(self._path).parts[:-1] if "=" in folder)
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def _ranges(schema: pa.Schema) -> dict[str, range]:
    """A named index of evenly spaced ids, which pandas stores as its ends alone."""
    indexes = [index for index in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(index, dict)]
    named = (index for index in indexes if index["name"] and index["name"] not in schema.names)
    return {str(index["name"]): range(index["start"], index["stop"], index["step"]) for index in named}


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
