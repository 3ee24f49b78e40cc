"""Who feeds the chunks to the reducer: this process, a Dask cluster, or the caller through `partial_fit`."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from twoviews.core.errors import InputError
from twoviews.design.folds import fold_of
from twoviews.linear.accumulate import Folds, Reducer, Spill, batch_means, by_item, merge
from twoviews.linear.augment import Sampler
from twoviews.linear.keys import RowKeys
from twoviews.linear.moments import Groups, Moments, suits_float32
from twoviews.linear.stream import InMemory, Partitioned, Stream

Reduced = tuple[Folds, list[Groups]]


@dataclass
class Tally:
    """What the rows so far have left behind."""

    reducer: Reducer
    sampler: Sampler
    folds: Folds
    n_rows: int
    dtype: Any
    settled: np.ndarray | None = None  # items of which no further row can be taken
    pieces: list[Groups] = field(default_factory=list)

    def extend(self, stream: Stream, design: RowKeys) -> None:
        """Take further rows, and keep a sum for each of their items. Nothing changes if a row is refused."""
        if self.settled is not None and design.item is not None and np.isin(design.item, self.settled).any():
            raise InputError(
                "Some of these rows belong to items that `fit` has seen, and it keeps no sum for each item. "
                "Give all the rows to `fit`, or all of them to `partial_fit`."
            )
        self.folds, new = _combine((self.folds, []), _local(self.reducer, self.sampler, stream, design))
        self.n_rows += stream.n_rows
        self.pieces += new
        if sum(map(len, self.pieces[1:])) > sum(map(len, self.pieces[:1])):
            between, united = self.reducer.unite(Groups.join(self.pieces))
            self.folds, self.pieces = merge(self.folds, between), [united]

    def result(self) -> Folds:
        if not self.pieces:
            return self.folds
        return merge(self.folds, self.reducer.settle(Groups.join(self.pieces), batch_means(self.folds)))


def start(stream: Stream, design: RowKeys, sampler: Sampler, n_folds: int, seed: int) -> tuple[Tally, Stream]:
    """An empty tally with an origin near the first rows, and the stream to go on with, which is not reopened."""
    chunks = stream.chunks()
    first = next(chunks)
    rows = stream.prepare(first[1])
    reducer = Reducer.starting_with(rows, design[first[0]], n_folds, seed)
    if type(stream) is Stream:
        stream = replace(stream, read=lambda: (raw for _, raw in itertools.chain([first], chunks)))
    return Tally(reducer, sampler, [Moments()] * n_folds, 0, rows.dtype), stream


def whole_pass(stream: Stream, design: RowKeys, sampler: Sampler, n_folds: int, seed: int) -> Tally:
    tally, stream = start(stream, design, sampler, n_folds, seed)
    tally.n_rows, tally.settled = stream.n_rows, design.item
    if isinstance(stream, Partitioned):
        tally.folds = _tree(tally.reducer, sampler, stream, design)
        return tally
    with closing(Spill(stream.n_rows * stream.n_features * 8)) as spill:
        for folds, pieces in (_remote if stream.client else _local)(tally.reducer, sampler, stream, design):
            tally.folds = merge(tally.folds, folds)
            spill.add(pieces)
        batches = batch_means(tally.folds)
        for pieces_of_items in spill.buckets():
            tally.folds = merge(tally.folds, tally.reducer.settle(pieces_of_items, batches))
    return tally


def _local(reducer: Reducer, sampler: Sampler, stream: Stream, design: RowKeys) -> Iterator[Reduced]:
    chunks: Iterator[tuple[Any, Any]] = stream.chunks()
    if isinstance(stream, InMemory) and not sampler.plan.drawn and (design.item is not None or reducer.n_folds > 1):
        # Read by fold and item, most chunks hold whole items of one fold.
        order = np.lexsort((design.keys, fold_of(design.keys, reducer.n_folds, reducer.seed)))
        places = np.array_split(order, -(-len(order) // stream.chunk_rows))
        chunks = ((place, stream.matrix[place]) for place in places)
    elif isinstance(stream, InMemory) and not sampler.plan.drawn and _in_place(stream.matrix, reducer, design):
        chunks = stream.chunks(4 * stream.chunk_rows)
    for place, raw in chunks:
        yield reducer(stream.prepare(raw), map(stream.prepare, sampler(raw)), design[place])


def _in_place(X: Any, reducer: Reducer, design: RowKeys) -> bool:
    """Whether chunks are multiplied where they lie, so that larger ones cost no memory."""
    bare = not design.columns and not reducer.origin.any()
    return bare and isinstance(X, np.ndarray) and (X.dtype == np.float64 or suits_float32(X))


def _combine(first: Reduced, parts: Iterator[Reduced]) -> Reduced:
    folds, pieces = first
    for more, left in parts:
        folds, pieces = merge(folds, more), pieces + left
    return folds, pieces


def _partition(
    raw: Any, design: RowKeys, reducer: Reducer, sampler: Sampler, features: Callable[[Any], Any] | None
) -> Reduced:
    """A worker's task. Its random views depend on where it starts, so a task that is run again gives the same."""
    stream = Stream(lambda: [raw], raw.shape[0], len(reducer.origin), features)
    own = Sampler(sampler.plan, [*sampler.seed, int(design.number[0])], sampler.mean)
    return _combine(([Moments()] * reducer.n_folds, []), _local(reducer, own, stream, design))


def _remote(reducer: Reducer, sampler: Sampler, stream: Stream, design: RowKeys) -> Iterator[Reduced]:
    """Send chunks read here to the cluster, a few at a time. A task holds its rows, so it outlives a lost worker."""
    running: deque[Any] = deque()
    most = 2 * max(1, sum(stream.client.nthreads().values()))
    for place, raw in stream.chunks():
        running.append(
            stream.client.submit(_partition, raw, design[place], reducer, sampler, stream.features, pure=False)
        )
        if len(running) > most:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _tree(reducer: Reducer, sampler: Sampler, stream: Partitioned, design: RowKeys) -> Folds:
    """Reduce a Dask array where its blocks lie. Pieces are shuffled by item, so no worker holds them all."""
    from dask import delayed

    def merged(parts: list[Any]) -> Any:
        while len(parts) > 1:
            parts = [delayed(merge)(*parts[i : i + 4]) for i in range(0, len(parts), 4)]
        return parts[0]

    edges = np.cumsum([0, *stream.array.chunks[0]])
    reduced = [
        delayed(_partition)(block, *(delayed(value, traverse=False) for value in (design[a:b], reducer, sampler)), None)
        for block, a, b in zip(stream.array.to_delayed().ravel(), edges, edges[1:], strict=False)
        if b > a
    ]
    folds = merged([part[0] for part in reduced])
    if design.item is not None:
        n_buckets = min(len(reduced), 32)
        split = [delayed(_split)(part[1], n_buckets) for part in reduced]
        batches, shared = delayed(batch_means)(folds), delayed(reducer, traverse=False)
        settled = [delayed(_settle)(shared, [part[i] for part in split], batches) for i in range(n_buckets)]
        folds = merged([folds, *settled])
    return folds.compute()


def _split(pieces: list[Groups], n_buckets: int) -> list[Any]:
    return by_item(Groups.join(pieces), n_buckets) if pieces else [None] * n_buckets


def _settle(reducer: Reducer, parts: list[Groups | None], batches: Groups | None) -> Folds:
    pieces = [part for part in parts if part]
    return reducer.settle(Groups.join(pieces), batches) if pieces else [Moments()] * reducer.n_folds
