"""Single cells in scanpy's style: one call adds the embedding to an AnnData."""

from twoviews.jobs.cells import embed

__all__ = ["embed"]
