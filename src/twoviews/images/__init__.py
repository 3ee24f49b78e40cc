"""Images: readers, the 19 common corruptions, and augmentation a batch at a time. Needs the `deep` extra."""

from twoviews.errors import require

require("torch", "deep")
require("PIL", "deep")
