"""`tv.correct` with its defaults, beside ComBat, QC-LOESS and median centring.

    python benchmarks/correct.py SCORING [quality] [bladder] [chance] [speed] [scale]

SCORING is the folder of lab_scores.py, which holds the protocol. Times are of the processor, on one thread.
"""

import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import twoviews as tv
from twoviews.correction.pipeline import correct_values
from twoviews.design import HELD, QC, STUDY, Design


def ours(X, s, cases=None):
    """Rows that are neither study rows nor fitted QCs are given as validation rows."""
    kind = np.select([s.study, s.qc], ["sample", "qc"], "validate")
    frame = pd.DataFrame(X).add_prefix("x").assign(batch=s.batch, order=s.order, kind=kind)
    options = {name: f"kind={name}" for name in ("qc", "validate") if name in kind}
    if cases is not None:
        frame["case"], options["protect"] = np.where(s.study, cases.astype(str), None), "case"
    run = tv.correct(frame, batch_key="batch", order="order", check=False, **options)
    return run.table.iloc[:, : X.shape[1]].to_numpy()


def combat(X, batch, group=None):
    """It takes no missing cells, so they are filled with their batch's mean for it."""
    from inmoose.pycombat import pycombat_norm

    frame = pd.DataFrame(X)
    whole = frame.fillna(frame.groupby(batch).transform("mean")).fillna(frame.mean())
    covariates = None if group is None else pd.DataFrame({"group": group})
    return np.asarray(pycombat_norm(whole.T.to_numpy(), list(map(str, batch)), covar_mod=covariates)).T


def quality(lab):
    tables, rows = lab.sets(), {}
    tables["proBatch"], mouse = lab.probatch()
    for name, s in tables.items():
        methods = {
            "none": lambda X, cases: X,
            "median centring": lambda X, cases, s=s: lab.median_centred(X, s),
            "ComBat": lambda X, cases, s=s: combat(X, s.batch),
            **({"QC-LOESS": lambda X, cases, s=s: lab.qc_loess(X, s)} if s.qc.any() else {}),
            "twoviews": lambda X, cases, s=s: ours(X, s),
            "twoviews, protected": lambda X, cases, s=s: ours(X, s, cases),
        }
        for method, correct in methods.items():
            row = rows[name, method] = lab.score(correct, s)
            Y = np.where(np.isnan(s.X), np.nan, correct(s.X, None))
            if name == "serrf":
                row["validate_rsd"] = lab.validate_rsd(2 ** Y[~(s.study | s.qc | s.held)])
            if name == "proBatch":
                row["repeatability"] = lab.repeatability(Y, mouse)
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))


def bladder(lab):
    def protected(X, batch, group):
        frame = pd.DataFrame(X).add_prefix("x").assign(batch=batch, group=group)
        return tv.correct(frame, batch_key="batch", protect="group", check=False).table.iloc[:, :-2].to_numpy()

    print("bladder, twoviews:", lab.bladder(protected))
    print("bladder, ComBat:", lab.bladder(combat))


def chance(lab):
    """False hits over more seeds, and those that remain if the effects are planted after the correction."""
    for name, s in (lab.sets() | {"proBatch": lab.probatch()[0]}).items():
        Y = ours(s.X, s)
        for count in (3, 30 if name == "proBatch" else 100):
            before = lab.score(lambda X, cases, s=s: ours(X, s), s, count)
            after = lab.score(lambda X, cases, s=s, Y=Y: Y + X - s.X, s, count)
            print(f"{name}, {count} seeds: {before}; false hits if planted afterwards: {after['false']}")


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def speed(lab):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    s = lab.sets()["serrf"]
    batches = [s.batch == batch for batch in np.unique(s.batch)]
    X, design = np.asfortranarray(s.X), Design(np.select([s.study, s.qc], [STUDY, QC], HELD), {"b": s.batch}, s.order)
    own = seconds(lambda: correct_values(X, design))
    peers = {
        "from frame to frame": seconds(lambda: ours(s.X, s)),
        "QC-LOESS": seconds(lambda: lab.qc_loess(s.X, s)),
        "LOESS on all rows": seconds(lambda: [lowess(y, s.order[b], it=0) for b in batches for y in s.X[b].T], 1),
        "ComBat": seconds(lambda: combat(s.X, s.batch)),
    }
    print(f"serrf: {own:.2f} s;", "; ".join(f"{name} {t:.2f} s, {t / own:.1f} × that" for name, t in peers.items()))


def simulated_run(shape):
    """Seconds and peak gigabytes of a whole process, with its input and output frames, for batches of 100."""
    (n, d), rng = shape, np.random.default_rng(0)
    order, X = np.arange(n), np.empty(shape)
    qc, factors = order % 10 == 0, rng.normal(size=(3, d))
    for rows in np.split(order, n // 100):
        nuisance = rng.normal(size=d) / 2 + np.outer(rows % 100 / 200, rng.normal(size=d))
        nuisance += rng.normal(size=(100, 3)) @ factors / 10
        X[rows] = 2 ** (15 + nuisance + rng.normal(size=(100, d)) * np.where(qc[rows], 0.1, 0.4)[:, None])
    frame = pd.DataFrame(X, copy=False)
    frame["batch"], frame["order"], frame["qc"] = order // 100, order, qc
    correct = tv.correct
    with threadpool_limits(1):
        took = seconds(lambda: correct(frame, batch_key="batch", order="order", qc="qc=True", check=False).table, 1)
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def scale(lab):
    results = {}
    for shape in (10_000, 5_000), (1_000, 5_000), (10_000, 500):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            took, peak = results[shape] = fresh.submit(simulated_run, shape).result()
        print(f"{shape}: {took:.1f} s, {peak:.2f} GiB; the largest takes {results[10_000, 5_000][0] / took:.1f} × that")


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    import lab_scores

    lab_scores.LAB = Path(os.environ["TWOVIEWS_DATA"]) / "lab"
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in (quality, bladder, chance, speed, scale):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(lab_scores)
