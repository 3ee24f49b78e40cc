"""One pass over the rows, which leaves `Moments` for each fold.

An item whose rows all lie in one chunk and one batch is settled there. Any other leaves pieces: the size and mean of
its rows in each chunk and batch. Pieces wait, on disk if there are many, until the pass ends and the batch means that
must come out of them are known.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from twoviews.core.matrices import dense
from twoviews.design.folds import fold_of
from twoviews.linear.keys import RowKeys
from twoviews.linear.moments import Groups, Moments, Scatter, Within, choose_origin, gram, suits_float32
from twoviews.linear.stream import check_finite

PIECE_BYTES = 2**26

Folds = list[Moments]


@dataclass(frozen=True)
class Reducer:
    """Turns chunks into moments. Every chunk of a pass goes through the same one, on whichever machine."""

    origin: np.ndarray
    y_origin: np.ndarray
    n_folds: int
    seed: int

    @classmethod
    def starting_with(cls, rows: Any, design: RowKeys, n_folds: int, seed: int) -> "Reducer":
        y_origin = np.zeros(0) if design.y is None else choose_origin(design.y)
        return cls(choose_origin(dense(rows[:: max(1, rows.shape[0] // 128)])), y_origin, n_folds, seed)

    def __call__(self, rows: Any, views: Iterable[Any], design: RowKeys) -> tuple[Folds, list[Groups]]:
        x = self._shifted(rows, rows.dtype)
        if x.dtype == np.float32 and not (design.y is None and suits_float32(x)):
            x = self._shifted(rows, np.float64)
        fold = fold_of(design.keys, self.n_folds, self.seed) if self.n_folds > 1 else np.zeros(1, int)
        present = np.unique(fold)
        members: dict[int, Any] = {f: fold == f if len(present) > 1 else slice(None) for f in present}
        folds, pieces = [Moments()] * self.n_folds, []

        columns = [x] if design.y is None else [x, design.y - self.y_origin]
        for count, view in enumerate(views):
            if count == 0:  # so that a view is not blamed for a fault in its row
                check_finite(rows, design.number)
            check_finite(view, design.number, "An augmented view of X")
            view = self._shifted(view, x.dtype)
            if count == 0:
                columns.append(view.copy())
                continue
            step = view - columns[-1]  # Welford's update
            columns[-1] += step / (count + 1)
            for f, which in members.items():
                folds[f] += Moments(views=Within(len(step[which]), gram(step[which]) * (count / (count + 1))))
        joint = np.hstack(columns) if len(columns) > 1 else x

        for f, which in members.items():
            moments, left = _summarise(joint[which], x.shape[1], design[which])
            if moments.rows and not np.isfinite(moments.rows.mean).all():
                check_finite(rows, design.number)
            if moments.rows and joint.dtype == np.float32:
                moments = replace(moments, rounded=np.diag(moments.rows.squares)[: x.shape[1]].sum())
            folds[f] += moments
            pieces += [left] if left else []
        return folds, pieces

    def settle(self, pieces: Groups, batches: Groups | None) -> Folds:
        """The scatter between the pieces of each item, less the batch means. All of an item's pieces must be here."""
        if batches is not None:
            mean = pieces.mean - batches.mean[np.searchsorted(batches.item, pieces.batch)]
            pieces = replace(pieces, batch=np.zeros_like(pieces.batch), mean=mean)
        return self.unite(pieces)[0]

    def unite(self, pieces: Groups) -> tuple[Folds, Groups]:
        """Unite pieces of the same item and batch, and return their scatter too."""
        fold = fold_of(pieces.item, self.n_folds, self.seed)
        folds, united = [], []
        for f in range(self.n_folds):
            own = pieces[fold == f]
            pooled, union = own.pool()
            folds.append(Moments(nuisance={"replicates": own.within(pooled, union)}))
            united.append(pooled)
        return folds, Groups.join(united)

    def _shifted(self, rows: Any, dtype: Any) -> np.ndarray:
        rows = dense(rows).astype(dtype, copy=False)
        with np.errstate(all="ignore"):
            return rows - self.origin if self.origin.any() else rows


@np.errstate(all="ignore")  # the caller names a value that is not finite
def _summarise(joint: np.ndarray, d: int, design: RowKeys) -> tuple[Moments, Groups | None]:
    """The moments of one fold's rows, whose first d columns are x, and the pieces of their unfinished items."""
    sums = {}
    for source in design.sources:
        own = design[rows := source.rows(design)]
        if len(own.number) and (gathered := source.gather(joint[rows, :d], own)) is not None:
            sums[source.keywords[0]] = gathered
    if design.item is None:
        return Moments(Scatter.of(joint), nuisance=sums), None

    each = Groups.of(joint, design.item, design.batch)
    pooled, union = each.pool()
    total, within = each.decompose(pooled, union)
    sums["replicates"] = Within(within.dof, within.squares[:d, :d])
    unfinished = np.zeros(len(pooled), bool)
    unfinished[union] = pooled.size[union] != design.columns["size"]
    return Moments(total, nuisance=sums), replace(pooled, mean=pooled.mean[:, :d])[unfinished]


def merge(*parts: Folds) -> Folds:
    return [sum(fold, Moments()) for fold in zip(*parts, strict=True)]


def batch_means(folds: Folds) -> Groups | None:
    """Each batch's mean over all folds, in the order of their keys."""
    parts = [fold.nuisance["batch"] for fold in folds if "batch" in fold.nuisance]
    return Groups.join([replace(part.groups, item=part.design.batch) for part in parts]).pool()[0] if parts else None


def by_item(pieces: Groups, n_buckets: int) -> list[Groups]:
    """Split pieces so that those of one item stay together."""
    bucket = (pieces.item % np.uint64(n_buckets)).astype(int)
    order = np.argsort(bucket, kind="stable")
    return [pieces[which] for which in np.split(order, np.cumsum(np.bincount(bucket, minlength=n_buckets))[:-1])]


class Spill:
    """Pieces in memory while they are few, and then in temporary files, each small enough to read back whole."""

    def __init__(self, most_bytes: int) -> None:
        self.n_buckets = 1 + 2 * most_bytes // PIECE_BYTES
        self.held: list[Groups] = []
        self.folder: tempfile.TemporaryDirectory[str] | None = None
        self.n_writes = 0

    def add(self, pieces: list[Groups]) -> None:
        self.held += pieces
        if sum(part.mean.nbytes for part in self.held) > PIECE_BYTES:
            self._write()

    def buckets(self) -> Iterator[Groups]:
        if self.folder is None:
            yield from [Groups.join(self.held)] if self.held else []
            return
        if self.held:
            self._write()
        for bucket in range(self.n_buckets):
            with Path(self.folder.name, str(bucket)).open("rb") as file:
                yield Groups.join([Groups(*(np.load(file) for _ in range(4))) for _ in range(self.n_writes)])

    def close(self) -> None:
        if self.folder:
            self.folder.cleanup()

    def _write(self) -> None:
        self.folder = self.folder or tempfile.TemporaryDirectory(prefix="twoviews-")
        pieces, self.held = Groups.join(self.held), []
        for bucket, part in enumerate(by_item(pieces, self.n_buckets)):
            with Path(self.folder.name, str(bucket)).open("ab") as file:
                for column in part.columns:
                    np.save(file, column)
        self.n_writes += 1
