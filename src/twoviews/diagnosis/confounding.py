"""Whether taking out the batch effect would take out the label too."""

from typing import Any

from twoviews.core.findings import CAUTION, HARM, Check
from twoviews.core.progress import progress
from twoviews.design.confounding import PARTLY, WHOLLY, share_explained


@progress("Comparing the label with the batches")
def confounding(labels: Any, batch: Any, label: str = "the label") -> Check | None:
    """None unless the batches tell much of the label."""
    share = share_explained(labels, batch)
    if share < PARTLY:
        return None
    extent, loss = ("coincide", "all") if share >= WHOLLY else ("partly coincide", "part")
    return Check(
        "confounding",
        HARM if share >= WHOLLY else CAUTION,
        f"The batches {extent} with {label}, so taking out the batch effect can take out {loss} of its effect too.",
        f"They explain {share:.0%} of {label}, and these data cannot tell the two apart. To study it, leave out the "
        "batches, or measure some samples in several of them.",
        share,
    )
