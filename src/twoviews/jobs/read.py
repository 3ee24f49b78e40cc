"""`read` and `twoviews inspect`: a table as the jobs will understand it."""

from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.options import Listed, keywords
from twoviews.dataset.options import InspectOptions
from twoviews.dataset.reading import Dataset, read_dataset, with_its_options


def read(
    data: Any,
    *,
    replicates: Listed = (),
    replicates_pattern: str | None = None,
    batch_key: Listed = (),
    order: str | None = None,
    qc: Listed | None = None,
    background: Listed | None = None,
    protect: Listed = (),
    validate: Listed | None = None,
    label: str | None = None,
    ignore: Listed = (),
    features: Listed | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    transpose: bool | None = None,
    samples: Listed = (),
    long: Listed = (),
    quantity: str | None = None,
    missing: Listed = (),
    sheet: str | None = None,
    layer: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    target: Listed = (),
) -> Dataset:
    """Read a table without fitting anything. Its `plan` says what each column was taken for, and why.

    `data` is a path, a frame, an AnnData or a list of those. The options are those of `twoviews inspect`.

    >>> import twoviews as tv
    >>> print(tv.read(tv.simulate.spectra(), replicates="sample", label="protein").plan)
    Format: a frame
    Layout: 160 samples in rows, with 141 features, which are a spectrum
    Scale: intensities
      sample: replicates, as --replicates names it
      instrument: note, as it is text
      protein: label, as --label names it
      1100, 1110, …, 2500: features, as they hold numbers, and no option names them
    """
    given = keywords(locals())
    options = InspectOptions.of(with_its_options(data, given))
    return read_dataset(data, options, partial_sheet=bool(options.target))
