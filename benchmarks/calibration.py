"""`calibrate` with its defaults, beside tuned PLS, PDS and EPO.

    python benchmarks/calibration.py [PART...]

The parts are these. By default, the first two run.

    trust     ten tasks: errors, intervals, flags and time, also after a shift or a gain and beyond the range
    transfer  six tasks, five of them on a second instrument: errors, and the printed error beside the true one
    more      the same for other targets, directions and splits of those data
    faults    spiked, dead and rescaled spectra, and a grape variety that the calibration lacks
    scale     time and memory from 2,000 simulated spectra to 20,000
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
from protocols import prediction, transfer
from protocols.transfer import calibrated, has_two_instruments, spectra

import twoviews as tv


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def trust():
    tasks = prediction.tasks()
    print(prediction.table(prediction.ours, tasks).to_string())
    times = pd.DataFrame(
        {
            method.__name__: {name: seconds(method, t.X, t.y, t.axis, t.item) for name, t in tasks.items()}
            for method in (prediction.ours, prediction.pls)
        }
    )
    print(times.round(2).to_string())
    print(f"The whole of tv.calibrate takes {times['ours'].sum() / times['pls'].sum():.1f} times PLS's search.")


def measure(splits):
    """One task's figures, with the errors of its splits pooled."""
    parts, printed = [], []
    for train, test in splits:
        run = calibrated(train)
        ours, scores = run.predict(test), run.summary["targets"]["y"]
        predicted = {"twoviews": ours.y_predicted.to_numpy(), "PLS": transfer.pls(train, test)}
        if has_two_instruments(train):
            predicted |= {"PDS": transfer.pds(train, test), "EPO": transfer.epo(train, test)}
        errors = pd.DataFrame(predicted).sub(test.y.to_numpy(), axis=0)
        covered = test.y.between(ours.y_low, ours.y_high).to_numpy()
        parts.append((errors**2).assign(covered=covered, unusual=ours.unusual.to_numpy()))
        printed.append((scores["batches"]["2"] if has_two_instruments(train) else scores)["rmsep"])
    pooled = pd.concat(parts)
    rmsep = pooled.drop(columns=["covered", "unusual"]).mean() ** 0.5
    return {
        **rmsep,
        "to PLS": rmsep.twoviews / rmsep.PLS,
        "printed/true": np.mean(np.square(printed)) ** 0.5 / rmsep.twoviews,
        "coverage": pooled.covered.mean(),
        "unusual": pooled.unusual.mean(),
        "rows": len(pooled),
    }


def compare(tasks):
    table = pd.DataFrame({name: measure(splits) for name, splits in tasks.items()}).T
    print(table.to_string(float_format="{:.3g}".format, na_rep=""))
    print("Geometric means:", np.exp(np.log(table[["to PLS", "printed/true"]]).mean()).round(3).to_dict())
    print(f"Coverage of all test rows: {np.average(table.coverage, weights=table.rows):.1%}")
    print(f"Flagged as unusual: {np.average(table.unusual, weights=table.rows):.1%}")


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
            "flagged": clean.predict(spoiled(test, slice(0, None, 4), fault)).reason[::4].str.match("has|is un").mean(),
            "named": len(train) in [each["row"] for each in again.summary["suspects"]],
            "RMSEP/clean": after / before,
        }


def all_faults():
    spoilt = pd.DataFrame(row for splits in transfer.tasks().values() for row in faults(*splits[0]))
    print(spoilt.groupby("fault").agg({"flagged": "mean", "named": "mean", "RMSEP/clean": ["median", "max"]}).round(3))

    grapes = prediction.read("grapes")
    for variety in grapes.variety.unique():
        run = tv.calibrate(grapes[(grapes.split == "train") & (grapes.variety != variety)], target="variety")
        test = run.predict(grapes[grapes.split == "test"])
        flagged = test.unusual.groupby(test.variety == variety).mean()
        print(f"Without {variety}: {flagged[True]:.0%} of it is flagged, and {flagged[False]:.0%} of the rest.")


def scale():
    rng, nm = np.random.default_rng(0), np.arange(1100, 2500, 2)
    bands = np.exp(-(((nm - np.linspace(1100, 2500, 8)[:, None]) / 90) ** 2))
    for n in (2_000, 20_000):
        amounts = rng.uniform(1, 3, (n, 8))
        rows = pd.DataFrame(amounts @ bands + 0.002 * rng.normal(size=(n, len(nm))), columns=nm.astype(str))
        rows = rows.assign(y=amounts[:, 2] ** 2 + 0.05 * rng.normal(size=n))
        taken = seconds(lambda rows: tv.calibrate(rows, target="y"), rows)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{n:,} spectra of {len(nm)} points: {taken:.1f} s of CPU, and {peak:.2f} GB at most")


PARTS = {
    "trust": trust,
    "transfer": lambda: compare(transfer.tasks()),
    "more": lambda: compare(transfer.more_tasks()),
    "faults": all_faults,
    "scale": scale,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["trust", "transfer"]:
        PARTS[part]()
