"""Whether a correction can tell a column of the sheet from the batches and the drift, or would erase its effect."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from twoviews.core.errors import InputError, Question
from twoviews.correction.layout import links_all
from twoviews.design import Confounding, Design
from twoviews.design.coding import codes, combined
from twoviews.design.confounding import PARTLY, stretches
from twoviews.design.kinds import MOST_CODES, as_quantity

_QCS_A_BATCH = 3  # to show its drift
_REPLICATES_A_BATCH = 3  # the same, of items that were measured in both halves of it
_BY_CHANCE = 0.005  # that a balanced column goes with the run as far as it does
_SAMPLES_A_GROUP = 2.5  # on average; a column with fewer names samples
_AN_ID = re.compile(r"(?i:(^|[\W_])(id|ids|subject|patient|donor|animal|mouse|barcode)$)|[a-z](Id|ID)$")
_A_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|(19|20)\d\d[01]\d[0-3]\d|\d{1,2}:\d\d(:\d\d)?")


@dataclass(frozen=True)
class References:
    """What QCs and replicates can tell from a difference between samples."""

    batches: bool
    drift: bool

    @classmethod
    def of(cls, design: Design) -> "References":
        rows = design.fitted & np.isin(design.finest, design.finest[design.study])
        batch = design.finest[rows]
        count = len(np.unique(batch))
        drift = False
        if design.order is not None:
            repeated = design.repeats >= 0
            halves = pd.Series(late_half(design)[repeated]).groupby([design.repeats[repeated], design.finest[repeated]])
            in_both = np.count_nonzero(halves.nunique() > 1)
            drift = bool(
                np.count_nonzero(design.qc[rows]) >= _QCS_A_BATCH * count or in_both >= _REPLICATES_A_BATCH * count
            )
        return cls(count > 1 and links_all(design.material[rows], batch), drift)


@dataclass(frozen=True)
class Tied:
    """A column that no option names, and that goes with a nuisance."""

    column: str
    with_batches: bool  # and otherwise with the run order
    share: float  # of its variance
    is_group: bool  # and otherwise a quantity
    told_apart: bool  # by QCs or replicates

    @property
    def nuisance(self) -> str:
        return "the batches" if self.with_batches else "the run order"


def late_half(design: Design) -> np.ndarray:
    """A mask of the rows in the second half of their batch's run."""
    return (pd.Series(design.order).groupby(design.finest).rank(pct=True) > 0.5).to_numpy()


def one_row_each(design: Design, item: np.ndarray) -> Design:
    """With only the first study row of each item in each batch, so that replicates do not count as samples."""
    again = pd.DataFrame({"item": item, "batch": design.finest}).duplicated().to_numpy()
    return design.holding(again & (item >= 0))


def protected_confounding(samples: Design, references: References) -> list[Confounding]:
    """That of each protected column. Refuses one that neither the samples nor references tell from the nuisance."""
    found = [samples.confounding(name) for name in samples.protected]
    for each in found:
        name = each.column
        if each.lost_in_batches and not references.batches:
            raise InputError(
                f"{name} cannot be told apart from the batches: some of its values fill whole batches, and no QC or "
                "other group links those to the rest. Measure a pooled QC (--qc) or some of the same samples "
                f"(--replicates) in every batch, or compare {name} only within batches. With --ignore {name}, its "
                "effect is taken out with the batches."
            )
        if each.lost_in_run and not references.drift:
            raise InputError(
                f"{name} cannot be told apart from the drift: the run order explains {each.order:.0%} of it, and there "
                "are too few QCs to show the drift alone. Give --qc, or leave out --order, and the drift stays."
            )
    return found


def tied_columns(unnamed: pd.DataFrame, samples: Design, references: References) -> list[Tied]:
    """Those columns that go with the batches or the run order. Ids, dates and parts of a protected column do not."""
    found = []
    for name, values in unnamed.items():
        values = values.reset_index(drop=True).where(samples.study).replace("", None)
        known = values.notna().to_numpy()
        is_group = as_quantity(values) is None
        if values.nunique() < 2 or _names_or_dates(str(name), values[known], is_group):
            continue
        if any(_nested(codes(values[known]), codes(each[known])) for each in samples.protected.values()):
            continue
        confounding = samples.confounding(str(name), values)
        batch = codes(samples.finest[known])
        contrasts = values.nunique() - 1 if is_group else 1
        if confounding.lost_in_batches or _clear(confounding.batches, 1, batch, contrasts):
            found.append(Tied(str(name), True, confounding.batches, is_group, references.batches))
        if samples.order is not None and confounding.order is not None:
            stretch = stretches(batch, samples.order[known])
            if confounding.lost_in_run or _clear(confounding.order, batch.max() + 1, stretch, contrasts):
                found.append(Tied(str(name), False, confounding.order, is_group, references.drift))
    return found


def refuse_unnamed_groups(tied: list[Tied], given: dict[str, Sequence[str]]) -> None:
    """Stop if the correction would erase a group in silence. `given` holds the options that an answer adds to."""
    lost: dict[str, Tied] = {}
    for each in tied:
        if each.is_group and not each.told_apart:
            lost.setdefault(each.column, each)
    if not lost:
        return
    causes = [f"{each.column} goes with {each.nuisance} ({each.share:.0%} of it)" for each in lost.values()]
    protect, batch_key, ignore = ([*given[name], *lost] for name in ("protect", "batch_key", "ignore"))
    raise Question(
        f"{'; '.join(causes)}, and no QCs or replicates tell them apart, so a real difference would be taken out too. "
        f"Say what it is: --protect {','.join(protect)} for biology that must stay, --batch-key {','.join(batch_key)} "
        f"for another batch, or --ignore {','.join(ignore)} if it does not matter.",
        f"What is {' and '.join(lost)}?",
        {
            "Biology that must stay": {"protect": protect},
            "Another batch": {"batch_key": batch_key},
            "It does not matter": {"ignore": ignore},
        },
    )


def _names_or_dates(name: str, values: pd.Series, is_group: bool) -> bool:
    distinct = values.drop_duplicates()
    spelled = distinct.astype(str).str.removesuffix(".0")
    if _AN_ID.search(name) or spelled.str.fullmatch(_A_DATE).all():
        return True
    if is_group:
        return len(distinct) > min(MOST_CODES, max(len(values) / _SAMPLES_A_GROUP, 2))
    return len(distinct) == len(values) and bool(spelled.str.isdigit().all())  # a serial number


def _nested(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each class of the one lies within a class of the other. A column of all different values holds none."""
    pairs = combined(first, second).max()
    return bool(pairs == first.max() or pairs == second.max() < len(second) / 2)


def _clear(share: float, coarser_groups: int, groups: np.ndarray, contrasts: int) -> bool:
    """Whether an adjusted R² of the groups, beyond that of coarser ones, is large and more than chance gives."""
    added, left = groups.max() + 1 - coarser_groups, len(groups) - groups.max() - 1
    if share <= PARTLY or added < 1 or left < 1:
        return False
    statistic = 1 + share / max(1 - share, 1e-9) * (added + left) / added
    return bool(special.fdtrc(added * contrasts, left * contrasts, statistic) < _BY_CHANCE)
