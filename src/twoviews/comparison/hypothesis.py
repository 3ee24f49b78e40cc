"""What is asked of a table: which column is tested, against which reference, and given what else."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from twoviews.design.coding import coding, encode
from twoviews.design.kinds import numbers_of

OVERALL = "overall"  # the contrast that asks whether any of several groups differ


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Every array has a value for each row: floats for a quantity, and text for classes. Only `rows` count."""

    name: str
    values: np.ndarray
    rows: np.ndarray  # a mask of the samples that are compared
    reference: str | None = None  # None for a quantity
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    subjects: np.ndarray | None = None  # codes, if groups are compared within each subject

    @property
    def is_quantity(self) -> bool:
        return self.values.dtype.kind == "f"

    @cached_property
    def coding(self) -> list:
        """The groups with the reference first, or a quantity's mean and standard deviation."""
        levels = coding(self.values[self.rows])
        if self.is_quantity:
            return levels
        numbers = numbers_of(levels)
        in_order = levels if numbers is None else [levels[place] for place in np.argsort(numbers)]
        return sorted(in_order, key=lambda level: level != self.reference)

    @property
    def groups(self) -> list[str]:
        return [] if self.is_quantity else self.coding

    @property
    def contrasts(self) -> list[str]:
        """The name of each tested column."""
        if self.is_quantity:
            return [f"per unit of {self.name}"]
        return [f"{group} vs {self.reference}" for group in self.groups[1:]]

    @property
    def headline(self) -> str:
        """The contrast that answers the hypothesis as a whole."""
        return OVERALL if len(self.contrasts) > 1 else self.contrasts[0]

    @property
    def unit(self) -> float:
        """How much of the quantity is 1 in its tested column."""
        return self.coding[1] if self.is_quantity else 1.0

    @cached_property
    def tested(self) -> np.ndarray:
        """Rows × contrasts: an indicator of each group but the reference, or the quantity standardised."""
        return encode(self.values, self.coding) * self.rows[:, None]

    @cached_property
    def adjusted(self) -> np.ndarray:
        """The covariates as columns of a regression."""
        columns = [encode(values, coding(values[self.rows])) for values in self.covariates.values()]
        return np.hstack([np.empty((len(self.rows), 0)), *columns]) * self.rows[:, None]

    @property
    def columns(self) -> np.ndarray:
        """All fixed effects but the intercept. The tested ones come last."""
        return np.hstack([self.adjusted, self.tested])
