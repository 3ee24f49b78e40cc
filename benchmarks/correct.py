"""`tv.correct` with its defaults, beside QC-LOESS, PQN, ComBat and median centring.

    python benchmarks/correct.py [quality] [designs] [bladder] [chance] [speed] [scale]

The protocol is in protocols/correction.py. Times are of the processor, on one thread.
"""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from protocols import correction
from threadpoolctl import threadpool_limits

import twoviews as tv


def combat(X, batch, group=None):
    """It takes no missing cells, so they are filled with their batch's mean for it."""
    from inmoose.pycombat import pycombat_norm

    frame = pd.DataFrame(X)
    whole = frame.fillna(frame.groupby(batch).transform("mean")).fillna(frame.mean())
    covariates = None if group is None else pd.DataFrame({"group": group})
    return np.asarray(pycombat_norm(whole.T.to_numpy(), list(map(str, batch)), covar_mod=covariates)).T


def methods(study):
    found = {"median centring": lambda X, cases: correction.median_centred(X, study)}
    if len(set(study.batch)) > 1:
        found["ComBat"] = lambda X, cases: combat(X, study.batch)
    if study.qc.any():
        found["QC-LOESS"] = lambda X, cases: correction.qc_loess(X, study)
        found["PQN, QC-LOESS"] = lambda X, cases: correction.qc_loess(correction.pqn(X), study)
    return found | {"twoviews": correction.ours(study)}


def quality():
    studies = correction.sets() | correction.more_sets()
    studies["proBatch"], mouse = correction.probatch()
    rows = {}
    for name, study in studies.items():
        for method, correct in methods(study).items():
            row = rows[name, method] = correction.score(correct, study)
            Y = np.where(np.isnan(study.X), np.nan, correct(study.X, None))
            if name == "serrf":
                row["validate_rsd"] = correction.validate_rsd(2 ** Y[~(study.study | study.qc | study.held)])
            if name == "proBatch":
                row["repeatability"] = correction.repeatability(Y, mouse)
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))


def back_to_back(rng, each):
    """Forty samples, each injected several times running, without drift."""
    item = np.repeat(np.arange(40), each)
    X = 0.5 * rng.normal(size=(40, 100))[item] + 0.15 * rng.normal(size=(len(item), 100))
    cases = (rng.permutation(40) < 20)[item]
    return X, {"order": np.arange(len(item))}, {"order": "order"}, cases, ~cases, 1.0


def plexes(rng):
    """Six plexes of nine samples and one reference. The first three hold the cases."""
    plex, reference = np.arange(60) // 10, np.arange(60) % 10 == 0
    X = 0.4 * rng.normal(size=(60, 500)) * ~reference[:, None] + 0.15 * rng.normal(size=(60, 500))
    X += rng.normal(size=(6, 500))[plex]
    sheet = {"plex": plex, "kind": np.where(reference, "qc", "sample")}
    return X, sheet, {"batch_key": "plex", "qc": "kind=qc"}, (plex < 3) & ~reference, (plex >= 3) & ~reference, 1.0


def bridged(rng):
    """Three projects of 80 samples, each of which measures eight of the one before again. The last holds the cases."""
    item = np.r_[:240, :8, 80:88]
    project = item // 80 + (np.arange(256) >= 240)
    X = 0.8 * rng.normal(size=(240, 92))[item] + 0.3 * rng.normal(size=(256, 92)) + rng.normal(size=(3, 92))[project]
    options = {"batch_key": "project", "replicates": "item"}
    return X, {"project": project, "item": item}, options, item >= 160, item < 160, 0.5


def share_kept(X, sheet, options, cases, controls, size):
    """Of an effect in ten features, of which the correction is not told."""

    def corrected(values):
        frame = pd.DataFrame(values).add_prefix("m").assign(**sheet)
        return tv.correct(frame, scale="log", check=False, **options).table.iloc[:, :10].to_numpy()

    moved = corrected(X + size * np.outer(cases, np.arange(X.shape[1]) < 10)) - corrected(X)
    return (moved[cases].mean() - moved[controls].mean()) / size


def designs():
    """Simulated designs in which a correction can mistake biology for nuisance."""
    makers = {f"{each} injections in a row": lambda rng, each=each: back_to_back(rng, each) for each in (2, 3, 5)}
    makers |= {"one reference in each plex": plexes, "eight bridges": bridged}
    for name, make in makers.items():
        kept = np.mean([share_kept(*make(np.random.default_rng(seed))) for seed in range(5)])
        print(f"{name}: {kept:.0%} of the effect stays")


def bladder():
    def protected(X, batch, group):
        frame = pd.DataFrame(X).add_prefix("x").assign(batch=batch, group=group)
        return tv.correct(frame, batch_key="batch", protect="group", check=False).table.iloc[:, :-2].to_numpy()

    print("bladder, twoviews:", correction.bladder(protected))
    print("bladder, ComBat:", correction.bladder(combat))


def chance():
    """False hits over more seeds, and those that remain if the effects are planted after the correction."""
    for name, study in (correction.sets() | correction.more_sets() | {"proBatch": correction.probatch()[0]}).items():
        correct = correction.ours(study)
        removed = study.X - correct(study.X, None)
        before = correction.score(correct, study, 30)
        after = correction.score(lambda X, cases, removed=removed: X - removed, study, 30)
        print(f"{name}, 30 seeds: {before}; false hits if planted afterwards: {after['false']}")


def seconds(work, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def speed():
    study = correction.serrf()
    times = {name: seconds(correct, study.X, None) for name, correct in methods(study).items()}
    for name, took in times.items():
        print(f"serrf, {name}: {took:.2f} s, {took / times['twoviews']:.1f} × twoviews")


def simulated_run(shape):
    """Seconds and peak gigabytes of a whole process, with its input and output frames, for batches of 100."""
    n, d = shape
    rng = np.random.default_rng(0)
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
        took = seconds(
            lambda: correct(frame, batch_key="batch", order="order", qc="qc=True", check=False).table, repeats=1
        )
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def scale():
    results = {}
    for shape in (10_000, 5_000), (1_000, 5_000), (10_000, 500):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            took, peak = results[shape] = fresh.submit(simulated_run, shape).result()
        print(f"{shape}: {took:.1f} s, {peak:.2f} GiB; the largest takes {results[10_000, 5_000][0] / took:.1f} × that")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in (quality, designs, bladder, chance, speed, scale):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
