"""The diagnosis now has a package of its own."""

from twoviews.core.names import offered

__getattr__ = offered(__name__, Diagnosis="diagnosis", diagnose="diagnosis")
