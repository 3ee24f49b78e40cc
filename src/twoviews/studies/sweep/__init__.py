"""A grid of training runs from one study file. Needs the `deep` extra.

run: study → cells → plan → work, here or on a cluster → table → report
"""

from twoviews.core.errors import require

require("torch", "deep")
