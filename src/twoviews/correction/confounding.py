"""Whether a correction can tell the protected columns from the batches and the drift at all."""

import numpy as np

from twoviews.core.errors import InputError
from twoviews.design import Confounding, Design

_QCS_A_BATCH = 3  # to show its drift


def confounding(design: Design) -> list[Confounding]:
    """That of each protected column. Refuses one that neither the study rows nor the QCs tell from the nuisance."""
    batch = design.finest
    found = [design.confounding(name) for name in design.protected]
    for each in found:
        name = each.column
        if each.lost_in_batches and not np.isin(batch[design.study], batch[design.qc]).all():
            raise InputError(
                f"{name} cannot be told apart from the batches: some of its values fill whole batches, and no QC or "
                f"other group links those to the rest. Measure a pooled QC in every batch (--qc), or compare {name} "
                "only within batches. Without --protect, its effect is taken out with the batches."
            )
        if each.lost_in_run and design.qc.sum() < _QCS_A_BATCH * len(np.unique(batch)):
            raise InputError(
                f"{name} cannot be told apart from the drift: the run order explains {each.order:.0%} of it, and there "
                "are too few QCs to show the drift alone. Give --qc, or leave out --order, and the drift stays."
            )
    return found
