"""The public name of the run of `fit` on a table."""

from twoviews.jobs.table_run import TableRun

__all__ = ["TableRun"]
