"""The errors' first home."""

from twoviews.core.names import offered

__getattr__ = offered(__name__, InputError="core.errors", DataWarning="core.errors")
