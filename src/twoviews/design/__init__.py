"""What is known of each row beside its values, for tables, cells and images alike.

`Design` holds the items, batches, run order, QCs, blanks and groups. The questions that every job asks of those have
one answer each: `kinds` says whether a column holds classes or a quantity, `folds` holds out whole items, and
`confounding` measures how far a column goes with the batches and the run.
"""

from twoviews.design.confounding import Confounding as Confounding
from twoviews.design.rows import HELD as HELD
from twoviews.design.rows import QC as QC
from twoviews.design.rows import STUDY as STUDY
from twoviews.design.rows import Design as Design
