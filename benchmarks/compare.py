"""`tv.compare` with its defaults, beside linear models, a test after `correct`, and limma.

    python benchmarks/compare.py SCORING [quality] [quick] [peers] [plubell] [limma] [speed] [scale]

SCORING is the folder of comparison_scores.py, which holds the protocol. `limma` needs R with that package. Times are of
the processor, on one thread.
"""

import io
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import twoviews as tv

LAB = Path(os.environ["TWOVIEWS_DATA"]) / "lab"
LIMMA = """
arrays <- as.matrix(read.csv("bladder_expr.csv.gz", row.names = 1))
cancer <- factor(read.csv("bladder_pheno.csv")$cancer, c("Normal", "Biopsy", "Cancer"))
fit <- limma::eBayes(limma::lmFit(arrays, model.matrix(~cancer)))
write.csv(limma::topTable(fit, 3, number = Inf, sort.by = "none", confint = TRUE))
"""


def unchecked(protocol, table, group):
    """As `protocol.ours`, in a tenth of the time: without the made-up groups, which can only widen the errors."""
    frame, options = protocol.frame(table, group)
    results = tv.compare(frame, group="group", reference="control", check=False, **options).results
    return [results[column].to_numpy() for column in ("effect", "low", "high", "p")]


def quality(protocol, test=None):
    tables = protocol.tables()
    scores = {
        (design, name): protocol.score(test or protocol.ours, table, design)
        for design in protocol.DESIGNS
        for name, table in tables.items()
    }
    scores = pd.DataFrame(scores).T
    print(scores.round(3), scores.groupby(level=0, sort=False).mean().round(3), sep="\n")


def quick(protocol):
    quality(protocol, partial(unchecked, protocol))


def peers(protocol):
    tests = {
        "the batch in the model": protocol.linear,
        "and a cubic in each": partial(protocol.linear, degree=3),
        "correct, then a t test": protocol.corrected_first,
    }
    tables = protocol.tables()
    for name, test in tests.items():
        print(name, protocol.summary(test, tables), sep="\n")


def plubell(protocol, rounds=24):
    """Made-up groups in four TMT plexes, with the real ones as a covariate."""
    table = pd.read_csv(LAB / "plubell.csv.gz")
    features = table.select_dtypes("number").columns.difference(["batch", "item"], sort=False)
    reference = table["kind"] != "sample"
    odd = pd.factorize(table["batch"])[0] % 2 == 1
    options = {"batch_key": "batch", "qc": f"kind={table['kind'][reference].iloc[0]}", "covariates": "group"}
    for design, chance in {"random": 0.5, "by batch": np.where(odd, 0.85, 0.15)}.items():
        found = []
        for seed in range(rounds):
            made_up = np.where(np.random.default_rng(seed).random(len(table)) < chance, "a", "b")
            frame = table[["batch", "kind", "group", *features]].assign(made_up=made_up)
            results = tv.compare(frame, group="made_up", check=False, **options).results.dropna(subset="p")
            found.append([(results["p"] < 0.05).mean(), (results["q"] < 0.05).sum(), (results["q"] < 0.05).any()])
        small, hits, any_hit = np.mean(found, axis=0)
        print(f"plubell, {design}: {small:.3f} under 0.05; {hits:.1f} false hits; any in {any_hit:.0%} of the rounds")


def limma(protocol):
    printed = subprocess.run(["Rscript", "-e", LIMMA], cwd=LAB, capture_output=True, text=True, check=True).stdout
    theirs = pd.read_csv(io.StringIO(printed))[["logFC", "CI.L", "CI.R", "P.Value", "adj.P.Val"]].to_numpy()
    arrays = pd.read_csv(LAB / "bladder_expr.csv.gz", index_col=0).T.reset_index(drop=True)
    arrays["cancer"] = pd.read_csv(LAB / "bladder_pheno.csv")["cancer"]
    results = tv.compare(arrays, group="cancer", check=False).results.query("contrast == 'Cancer vs Normal'")
    own = results[["effect", "low", "high", "p", "q"]].to_numpy()
    intervals, p = np.abs(own - theirs)[:, :3].max(), np.abs(own / theirs - 1)[:, 3:].max()
    print(f"bladder: effects and intervals differ by at most {intervals:.1e}, and p and q by a share of {p:.1e}")


def seconds(job, frame, options):
    """With its checks, but not its report."""
    start = time.process_time()
    job(frame, **options)
    return time.process_time() - start


def speed(protocol):
    for name, table in protocol.tables().items():
        frame, options = protocol.frame(*protocol.planted(table, "by order", 0)[:2])
        correct = min(seconds(tv.correct, frame, options | {"protect": "group"}) for _ in range(2))
        compare = min(seconds(tv.compare, frame, options | {"group": "group"}) for _ in range(2))
        print(f"{name}: {compare:.2f} s, which is {compare / correct:.2f} × correct's")


def simulated(batches, features, each=50):
    rng, order = np.random.default_rng(0), np.arange(batches * each)
    qc, batch = order % 7 == 0, order // each
    X = rng.normal(size=(len(order), features)) * np.where(qc, 0.1, 0.4)[:, None]
    X += rng.normal(size=(batches, features))[batch] + np.outer(order % each / each, rng.normal(size=features))
    return pd.DataFrame(X + 20).assign(batch=batch, order=order, qc=qc, group=rng.choice(["a", "b"], len(order)))


def scale(protocol):
    options = {"group": "group", "batch_key": "batch", "order": "order", "qc": "qc=True", "scale": "log"}
    tv.compare(simulated(2, 10), **options)  # which imports it
    for check in (True, False):
        shapes = (10, 1_000), (10, 10_000), (100, 1_000)
        base, wide, long = (seconds(tv.compare, simulated(*shape), options | {"check": check}) for shape in shapes)
        print(f"{check=}: {base:.2f} s; ten times the features {wide / base:.1f} ×, the batches {long / base:.1f} ×")


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    import lab_scores

    lab_scores.LAB = LAB
    import comparison_scores

    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in (quality, quick, peers, plubell, limma, speed, scale):
            if part.__name__ in sys.argv[2:] or (not sys.argv[2:] and part is not quick):
                part(comparison_scores)
