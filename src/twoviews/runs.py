"""The earlier home of these names."""

from twoviews.core.names import offered

__getattr__ = offered(__name__, TableRun="jobs.table_run", load="jobs.load")
