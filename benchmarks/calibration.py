"""`calibrate` with its defaults against tuned PLS, PDS and EPO: error, coverage, printed error, time and faults.

    python benchmarks/calibration.py [--more]

Every method has the same rows, and chooses its pretreatment and up to 15 components by cross-validation by item.
--more runs other targets, directions and splits of the same data.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

import twoviews as tv

DATA = Path(os.environ["TWOVIEWS_DATA"])
CANE = np.arange(950, 1651, 5)


def snv(X):
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


def pretreated(X):
    first, second, of_snv = (savgol_filter(rows, 15, 2, deriv=order) for rows, order in [(X, 1), (X, 2), (snv(X), 1)])
    return [X, snv(X), first, second, of_snv, snv(first), snv(second)]


def frame(X, axis, sample, instrument, y):
    columns = pd.DataFrame({"sample": sample, "instrument": instrument, "y": y})
    return columns.join(pd.DataFrame(X, columns=[f"{position:g}" for position in axis]))


def spectra(rows):
    return rows.iloc[:, 3:].to_numpy()


def folds(sample):
    return [np.isin(sample, np.unique(sample)[i::5]) for i in range(5)]


def by_sample(rows):
    return [(rows[~test], rows[test]) for test in folds(rows["sample"])]


def transfer(first, second, every):
    """Every nth training sample is also measured on the second instrument, where the others are predicted."""
    return [(pd.concat([first[~test], second[~test][::every]]), second[test]) for test in folds(first["sample"])]


def cane(name, target, instrument, seed=None):
    rows = pd.read_csv(DATA / f"lab/sugarcane/{name}.CSV", sep=";", index_col=0)
    y = pd.to_numeric(pd.read_csv(DATA / "lab/sugarcane/References.csv", sep=";")[target], errors="coerce").to_numpy()
    X = np.array([np.interp(CANE, rows.columns.astype(float), row) for row in rows.to_numpy()])
    order = np.flatnonzero(~np.isnan(y))
    order = order if seed is None else np.random.default_rng(seed).permutation(order)
    return frame(X[order], CANE, range(len(order)), instrument, y[order])


def tasks(more):
    """For each name, pairs of the rows to calibrate on and the rows to predict."""
    oil = pd.read_csv(DATA / "lab/raman_fishoil.csv.gz")
    shift = oil.columns[2:].astype(float)
    kept = (shift >= 500) & (shift <= 3100)
    oil = frame(oil.iloc[:, 2:].to_numpy()[:, kept], shift[kept], oil["sample"], 1, oil["Iodine"])
    raw = pd.read_csv(DATA / "tabular/nir_tablet.csv.gz")
    tablets = frame(raw.iloc[:, 4:].to_numpy(), raw.columns[4:].astype(float), raw["sample"], raw.instrument, raw.y)
    micronir, nirscan, tellspec = "Micronir1700rep1", "Nirscan_nano", "Tellspec"
    if more:
        tablets["instrument"] = 3 - tablets.instrument
        oil["sample"] = np.random.default_rng(7).permutation(100)[pd.factorize(oil["sample"])[0]]
        ways = [
            ("Micronir1700rep3", nirscan),
            ("Micronir1700rep3", tellspec),
            (nirscan, tellspec),
            (tellspec, micronir),
        ]
        transfers = [(target, *way) for target in ("TS", "CP", "ADF", "IVOMD") for way in ways]
    else:
        transfers = [(target, micronir, name) for target in ("TS", "CP") for name in (nirscan, tellspec)]
    train = tablets[(raw.split == "trans") | ((raw.split == "cal") & (tablets.instrument == 1))]
    found = {
        "fish oil": by_sample(oil),
        "tablets": [(train, tablets[(raw.split == "test") & (tablets.instrument == 2)])],
    }
    for number, (target, first, second) in enumerate(transfers):
        seed = 100 + number if more else None
        found[f"{target} {first[:7]}-{second[:7]}"] = transfer(
            cane(first, target, 1, seed), cane(second, target, 2, seed), 4
        )
    return found


def pairs(X, rows):
    """The standards' spectra on the first instrument and on the second."""
    second = (rows.instrument == 2).to_numpy()
    return X[~second][pd.Index(rows["sample"][~second]).get_indexer(rows["sample"][second])], X[second]


def unchanged(X, rows, new, second):
    return X, rows.y.to_numpy(), new


def pds(window):
    """Piecewise direct standardisation: each point of the first instrument from a window of the second, by ridge."""

    def adapt(X, rows, new, second):
        A, B = pairs(X, rows)
        near = np.clip(np.arange(X.shape[1])[:, None] + np.arange(window) - window // 2, 0, X.shape[1] - 1)
        W = (B - B.mean(axis=0))[:, near].swapaxes(0, 1)
        S = W.swapaxes(1, 2) @ W
        S += 0.01 * np.trace(S, axis1=1, axis2=2)[:, None, None] / window * np.eye(window)
        weights = np.linalg.solve(S, np.einsum("jnw,nj->jw", W, A - A.mean(axis=0))[..., None])[..., 0]
        mapped = A.mean(axis=0) + np.einsum("njw,jw->nj", (new - B.mean(axis=0))[:, near], weights)
        first = (rows.instrument == 1).to_numpy()
        return X[first], rows.y[first].to_numpy(), np.where(second[:, None], mapped, new)

    return adapt


def epo(rank):
    """External parameter orthogonalisation: remove the main directions in which the standards differ."""

    def adapt(X, rows, new, second):
        V = np.linalg.svd(np.subtract(*pairs(X, rows)), full_matrices=False)[2][:rank]
        return X - X @ V.T @ V, rows.y.to_numpy(), new - new @ V.T @ V

    return adapt


def tuned_pls(train, test, adapters):
    def paths(adapt, X, rows, new, new_rows):
        X, y, new = adapt(X, rows, new, (new_rows.instrument == 2).to_numpy())
        model = PLSRegression(15, scale=False).fit(X, y)
        return y.mean() + np.cumsum(model.transform(new) * model.y_loadings_[0], axis=1)

    def error(adapt, X):
        held = ((paths(adapt, X[~t], rows[~t], X[t], rows[t]) - y[t]) ** 2 for t in folds(rows["sample"]))
        return sum(each.sum(axis=0) for each in held)

    rows, y, versions = train.iloc[:, :3], train[["y"]].to_numpy(), pretreated(spectra(train))
    errors = np.array([[error(adapt, X) for X in versions] for adapt in adapters])
    a, p, k = np.unravel_index(errors.argmin(), errors.shape)
    return paths(adapters[a], versions[p], rows, pretreated(spectra(test))[p], test)[:, k]


def calibrated(train):
    return tv.calibrate(train, target="y", replicates="sample", batch_key="instrument" if two(train) else None)


def two(train):
    return train.instrument.nunique() > 1


def measure(splits):
    """One task's figures, with the errors of its splits pooled."""
    parts, printed, seconds = [], [], np.zeros(2)
    for train, test in splits:
        start = time.process_time()
        run = calibrated(train)
        middle = time.process_time()
        found = {"PLS": tuned_pls(train, test, [unchanged])}
        seconds += middle - start, time.process_time() - middle
        if two(train):
            found["PDS"] = tuned_pls(train, test, [pds(window) for window in (1, 5, 15)])
            found["EPO"] = tuned_pls(train, test, [epo(rank) for rank in (1, 2, 4, 8)])
        ours, scores = run.predict(test), run.summary["targets"]["y"]
        errors = pd.DataFrame({"twoviews": ours.y_predicted.to_numpy(), **found}).sub(test.y.to_numpy(), axis=0)
        covered = test.y.between(ours.y_low, ours.y_high).to_numpy()
        parts.append((errors**2).assign(covered=covered, unusual=ours.unusual.to_numpy()))
        printed.append((scores["batches"]["2"] if two(train) else scores)["rmsep"])
    pooled = pd.concat(parts)
    rmsep = pooled.drop(columns=["covered", "unusual"]).mean() ** 0.5
    ratios = {"to PLS": rmsep.twoviews / rmsep.PLS, "printed/true": np.mean(np.square(printed)) ** 0.5 / rmsep.twoviews}
    return {
        **rmsep,
        **ratios,
        "time/PLS": seconds[0] / seconds[1],
        "coverage": pooled.covered.mean(),
        "unusual": pooled.unusual.mean(),
        "rows": len(pooled),
    }


FAULTS = {
    "spike": lambda x: x + 0.2 * np.ptp(x) * (np.arange(len(x)) == len(x) // 3),
    "dead stretch": lambda x: np.where(np.arange(len(x)) * 20 // len(x) == 10, x[len(x) // 2], x),
    "units": lambda x: 100 * x,
}


def spoiled(rows, places, fault):
    X = spectra(rows).copy()
    X[places] = [fault(x) for x in X[places]]
    return rows.iloc[:, :3].join(pd.DataFrame(X, rows.index, rows.columns[3:]))


def faults(train, test):
    """Spoil every fourth row to predict, and then the last row to calibrate on."""
    train, clean = train.reset_index(drop=True), calibrated(train)
    for name, fault in FAULTS.items():
        again = calibrated(spoiled(train, [-1], fault))
        after, before = (run.evaluate(test)["targets"]["y"]["rmsep"] for run in (again, clean))
        yield {
            "fault": name,
            "flagged": clean.predict(spoiled(test, slice(0, None, 4), fault)).unusual[::4].mean(),
            "named": len(train) in [each["row"] for each in again.summary["suspects"]],
            "RMSEP/clean": after / before,
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    splits = tasks("--more" in sys.argv)
    calibrated(splits["fish oil"][0][0])  # so that imports are not timed
    table = pd.DataFrame({name: measure(each) for name, each in splits.items()}).T
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))
    print("Geometric means:", np.exp(np.log(table[["to PLS", "printed/true", "time/PLS"]]).mean()).round(3).to_dict())
    print(f"Coverage of all test rows: {np.average(table.coverage, weights=table.rows):.1%}")
    print(f"Flagged as unusual: {np.average(table.unusual, weights=table.rows):.1%}")
    spoilt = pd.DataFrame(row for each in splits.values() for row in faults(*each[0]))
    print(spoilt.groupby("fault").agg({"flagged": "mean", "named": "mean", "RMSEP/clean": ["median", "max"]}).round(3))
    [(train, test)] = splits["tablets"]
    run = calibrated(train.assign(y=train.y.mask(train.duplicated("sample", keep=False))))
    true, printed = run.evaluate(test)["targets"]["y"], run.summary["targets"]["y"]["batches"]["2"]["rmsep"]
    print(f"Tablets, no references of standards: {true['rmsep']:.3g}, printed {printed:.3g}, {true['coverage']:.1%} in")
