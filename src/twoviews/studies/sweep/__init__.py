"""A grid of training runs from one study file. Needs the `deep` extra.

study → cells → plan → work, here or on a cluster → table → report → folder
"""

from twoviews.core.errors import require

for _module in ("torch", "filelock"):
    require(_module, "deep")
