"""A calibration on one instrument or two, scored by its error on the last, beside PLS, PDS and EPO.

A task is a list of splits `(train, test)`. Both are data frames of `sample`, `instrument` (1 or 2), `y` and then the
spectrum. A method is `predict(train, test) -> y`. Each peer chooses its pretreatment and up to 15 components by
cross-validation by sample.
"""

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

import twoviews as tv
from protocols import data_path

MOST_COMPONENTS = 15
CANE_AXIS = np.arange(950, 1651, 5)  # in nm: the range that the instruments share
STANDARD_EVERY = 4  # of the sugarcane's training samples, every fourth is also measured on the second instrument
MICRONIR, NIRSCAN, TELLSPEC = "Micronir1700rep1", "Nirscan_nano", "Tellspec"


def frame(X, axis, sample, instrument, y):
    notes = pd.DataFrame({"sample": sample, "instrument": instrument, "y": y})
    return notes.join(pd.DataFrame(X, columns=[f"{position:g}" for position in axis]))


def spectra(rows):
    return rows.iloc[:, 3:].to_numpy()


def folds(sample):
    """Five masks of rows to hold out. A sample's rows stay together."""
    return [np.isin(sample, np.unique(sample)[fold::5]) for fold in range(5)]


def fish_oil(seed=None):
    """Raman spectra from one instrument. A seed deals the samples into other folds."""
    table = pd.read_csv(data_path("lab/raman_fishoil.csv.gz"))
    shift = table.columns[2:].astype(float)
    kept = (shift >= 500) & (shift <= 3100)
    rows = frame(table.iloc[:, 2:].to_numpy()[:, kept], shift[kept], table["sample"], 1, table["Iodine"])
    if seed is not None:
        rows["sample"] = np.random.default_rng(seed).permutation(100)[pd.factorize(rows["sample"])[0]]
    return [(rows[~test], rows[test]) for test in folds(rows["sample"])]


def published_split(file, first, second):
    """Calibrate on the first instrument, with 30 standards on both, and predict on the second."""
    table = pd.read_csv(data_path(file))
    instrument, split = table["instrument"].map({first: 1, second: 2}).fillna(0).astype(int), table["split"]
    rows = frame(table.iloc[:, 4:].to_numpy(), table.columns[4:].astype(float), table["sample"], instrument, table["y"])
    standards = (split == "trans") & (instrument > 0)
    train = standards | ((split == "cal") & (instrument == 1))
    return [(rows[train], rows[(split == "test") & (instrument == 2)])]


def tablets(first=1, second=2):
    return published_split("tabular/nir_tablet.csv.gz", first, second)


def sugarcane(target, first, second, seed=None):
    """Calibrate on the first instrument, and predict on the second. A seed deals the samples into other folds."""
    references = pd.read_csv(data_path("lab/sugarcane/References.csv"), sep=";")
    y = pd.to_numeric(references[target], errors="coerce").to_numpy()
    known = np.flatnonzero(~np.isnan(y))
    if seed is not None:
        known = np.random.default_rng(seed).permutation(known)
    samples = np.arange(len(known))

    def measured(name, instrument):
        table = pd.read_csv(data_path(f"lab/sugarcane/{name}.CSV"), sep=";", index_col=0)
        X = np.array([np.interp(CANE_AXIS, table.columns.astype(float), row) for row in table.to_numpy()])
        return frame(X[known], CANE_AXIS, samples, instrument, y[known])

    old, new = measured(first, 1), measured(second, 2)
    return [(pd.concat([old[~test], new[~test][::STANDARD_EVERY]]), new[test]) for test in folds(samples)]


def tasks():
    named = {"fish oil": fish_oil(), "tablets": tablets()}
    for target in ("TS", "CP"):
        for second in (NIRSCAN, TELLSPEC):
            named[f"{target} {second}"] = sugarcane(target, MICRONIR, second)
    return named


def more_tasks():
    """Other targets, directions and splits of the same data."""
    named = {"fish oil": fish_oil(seed=7), "tablets": tablets(first=2, second=1)}
    ways = [("Micronir1700rep3", NIRSCAN), ("Micronir1700rep3", TELLSPEC), (NIRSCAN, TELLSPEC), (TELLSPEC, MICRONIR)]
    transfers = [(target, *way) for target in ("TS", "CP", "ADF", "IVOMD") for way in ways]
    for seed, (target, first, second) in enumerate(transfers, start=100):
        named[f"{target} {first[:7]}-{second[:7]}"] = sugarcane(target, first, second, seed)
    return named


def unseen_tasks():
    return {f"corn, instrument {second}": published_split("unseen/corn.csv.gz", 1, second) for second in (2, 3)}


def rmsep(predict, splits):
    """The root mean square error of prediction, pooled over the splits."""
    errors = np.concatenate([predict(train, test) - test["y"].to_numpy() for train, test in splits])
    return float(np.sqrt(np.mean(errors**2)))


def has_two_instruments(train):
    return train["instrument"].nunique() > 1


def calibrated(train):
    """The run of `tv.calibrate`, with its defaults."""
    batch_key = "instrument" if has_two_instruments(train) else None
    return tv.calibrate(train, target="y", replicates="sample", batch_key=batch_key)


def ours(train, test):
    return calibrated(train).predict(test)["y_predicted"].to_numpy()


def pls(train, test):
    """Partial least squares on the rows of both instruments."""
    return _tuned_pls(train, test, [_unchanged])


def pds(train, test):
    """Piecewise direct standardisation, and then PLS."""
    return _tuned_pls(train, test, [_standardising(window) for window in (1, 5, 15)])


def epo(train, test):
    """External parameter orthogonalisation, and then PLS."""
    return _tuned_pls(train, test, [_orthogonalising(rank) for rank in (1, 2, 4, 8)])


def snv(X):
    """The standard normal variate: each spectrum with a mean of 0 and an SD of 1."""
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


def pretreated(X):
    """The spectra after each of the seven pretreatments that the peers choose from."""
    first, second = savgol_filter(X, 15, 2, deriv=1), savgol_filter(X, 15, 2, deriv=2)
    return [X, snv(X), first, second, savgol_filter(snv(X), 15, 2, deriv=1), snv(first), snv(second)]


def _tuned_pls(train, test, adapters):
    """Predictions by the best adapter, pretreatment and number of components.

    An adapter is `adapt(X, notes, new, new_notes) -> X, y, new`: what PLS is fitted on, and what it is applied to.
    """
    notes, y, versions = train.iloc[:, :3], train[["y"]].to_numpy(), pretreated(spectra(train))
    squares = np.zeros((len(adapters), len(versions), MOST_COMPONENTS))
    for adapter, version in np.ndindex(squares.shape[:2]):
        X = versions[version]
        for held in folds(notes["sample"]):
            predicted = _predictions(*adapters[adapter](X[~held], notes[~held], X[held], notes[held]))
            squares[adapter, version] += ((predicted - y[held]) ** 2).sum(axis=0)
    adapter, version, last_component = np.unravel_index(squares.argmin(), squares.shape)
    new = pretreated(spectra(test))[version]
    return _predictions(*adapters[adapter](versions[version], notes, new, test))[:, last_component]


def _predictions(X, y, new):
    """A column for each number of components."""
    model = PLSRegression(MOST_COMPONENTS, scale=False).fit(X, y)
    return y.mean() + np.cumsum(model.transform(new) * model.y_loadings_[0], axis=1)


def _standards(X, notes):
    """The standards' spectra on the first instrument, and on the second."""
    second = (notes["instrument"] == 2).to_numpy()
    partners = pd.Index(notes["sample"][~second]).get_indexer(notes["sample"][second])
    return X[~second][partners], X[second]


def _unchanged(X, notes, new, new_notes):
    return X, notes["y"].to_numpy(), new


def _standardising(window):
    """Each point of the first instrument is a ridge regression on a window of the second."""

    def adapt(X, notes, new, new_notes):
        first, second = _standards(X, notes)
        points = np.arange(X.shape[1])
        near = np.clip(points[:, None] + np.arange(window) - window // 2, 0, points[-1])  # (points, window)
        windows = (second - second.mean(axis=0))[:, near].swapaxes(0, 1)  # (points, standards, window)
        gram = windows.swapaxes(1, 2) @ windows
        gram += 0.01 * np.trace(gram, axis1=1, axis2=2)[:, None, None] / window * np.eye(window)
        moments = np.einsum("psw,sp->pw", windows, first - first.mean(axis=0))
        weights = np.linalg.solve(gram, moments[..., None])[..., 0]
        mapped = first.mean(axis=0) + np.einsum("npw,pw->np", (new - second.mean(axis=0))[:, near], weights)

        on_first = (notes["instrument"] == 1).to_numpy()
        on_second = (new_notes["instrument"] == 2).to_numpy()
        return X[on_first], notes["y"].to_numpy()[on_first], np.where(on_second[:, None], mapped, new)

    return adapt


def _orthogonalising(rank):
    """The main directions in which the standards differ are removed."""

    def adapt(X, notes, new, new_notes):
        first, second = _standards(X, notes)
        directions = np.linalg.svd(first - second, full_matrices=False)[2][:rank]
        return X - X @ directions.T @ directions, notes["y"].to_numpy(), new - new @ directions.T @ directions

    return adapt
