"""`tv.compare` with its defaults, beside linear models, a test after `correct`, and limma.

    python benchmarks/compare.py [quality] [checked] [peers] [plubell] [limma] [speed] [scale]

`limma` needs R with that package. Times are of the processor, on one thread.
"""

import io
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from protocols import comparison as protocol
from protocols import data_path
from threadpoolctl import threadpool_limits

import twoviews as tv

LAB = data_path("lab")
LIMMA = """
arrays <- as.matrix(read.csv("bladder_expr.csv.gz", row.names = 1))
cancer <- factor(read.csv("bladder_pheno.csv")$cancer, c("Normal", "Biopsy", "Cancer"))
fit <- limma::eBayes(limma::lmFit(arrays, model.matrix(~cancer)))
write.csv(limma::topTable(fit, 3, number = Inf, sort.by = "none", confint = TRUE))
"""


def with_its_check(table, group):
    """As `protocol.ours`, with the made-up groups. They take ten times as long, and may widen the errors."""
    frame, options = protocol.frame(table, group)
    results = tv.compare(frame, group="group", reference="control", **options).results
    return [results[column].to_numpy() for column in ("effect", "low", "high", "p")]


def quality(test=protocol.ours):
    tables = protocol.tables()
    scores = {
        (design, name): protocol.score(test, table, design)
        for design in protocol.DESIGNS
        for name, table in tables.items()
    }
    scores = pd.DataFrame(scores).T
    print(scores.round(3), scores.groupby(level=0, sort=False).mean().round(3), sep="\n")


def checked():
    quality(with_its_check)


def peers():
    tests = {
        "the batch in the model": protocol.linear,
        "and a cubic in each": partial(protocol.linear, degree=3),
        "correct, then a t test": protocol.corrected_first,
    }
    tables = protocol.tables()
    for name, test in tests.items():
        print(name, protocol.summary(test, tables), sep="\n")


def plubell(rounds=24):
    """Made-up groups in four TMT plexes, with the real ones as a covariate."""
    table = pd.read_csv(LAB / "plubell.csv.gz")
    table = table[~table["channel"].str.startswith("p_")]  # pools of the other samples
    odd = pd.factorize(table["batch"])[0] % 2 == 1
    options = {"batch_key": "batch", "qc": "kind=qc", "replicates": "item", "covariates": "group"}
    for design, chance in {"random": 0.5, "by batch": np.where(odd, 0.85, 0.15)}.items():
        found = []
        for seed in range(rounds):
            made_up = np.where(np.random.default_rng(seed).random(len(table)) < chance, "a", "b")
            frame = table.assign(made_up=pd.Series(made_up, table.index).groupby(table["item"]).transform("first"))
            results = tv.compare(frame, group="made_up", check=False, **options).results.dropna(subset="p")
            found.append([(results["p"] < 0.05).mean(), (results["q"] < 0.05).sum(), (results["q"] < 0.05).any()])
        small, hits, any_hit = np.mean(found, axis=0)
        print(f"plubell, {design}: {small:.3f} under 0.05; {hits:.1f} false hits; any in {any_hit:.0%} of the rounds")


def limma():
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


def speed():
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


def scale():
    options = {"group": "group", "batch_key": "batch", "order": "order", "qc": "qc=True", "scale": "log"}
    tv.compare(simulated(2, 10), **options)  # which imports it
    for check in (True, False):
        shapes = (10, 1_000), (10, 10_000), (100, 1_000)
        base, wide, long = (seconds(tv.compare, simulated(*shape), options | {"check": check}) for shape in shapes)
        print(f"{check=}: {base:.2f} s; ten times the features {wide / base:.1f} ×, the batches {long / base:.1f} ×")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, checked, peers, plubell, limma, speed, scale)}
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
