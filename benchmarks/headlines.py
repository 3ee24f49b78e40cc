"""The headline table: each job on tables with its defaults, beside the tool that it replaces.

    python benchmarks/headlines.py [--quick] [JOB ...]

These data shaped the defaults, so expect less on others. `protocols/` defines each measure. --quick takes one dataset
for each job, and fewer seeds, so its figures differ a little from those of the manual.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from protocols import comparison, correction, embedding, prediction, screens, transfer
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import twoviews as tv

COMPONENTS = 8
LINE = "{:<10} {:<30} {:<36} {:>8} {:>8}  {}"

# Each job below yields rows of: the data, the measure, our figure, the peer's figure, and the peer's name.


def fit(quick):
    table, own, of_pca = embedding.tablets(), [], []
    for shuffle in range(1 if quick else 5):
        for X, train, test in table.folds(shuffle):
            joint = tv.JointEmbedding(COMPONENTS).fit(X[train], replicates=table.item[train])
            pca = PCA(COMPONENTS, svd_solver="full").fit(X[train])
            own.append(table.score(joint.transform(X), train, test))
            of_pca.append(table.score(pca.transform(X), train, test))
    yield "tablets", "R² on a second spectrometer", np.mean(own), np.mean(of_pca), "PCA"
    if quick:
        return

    wells = screens.bbbc021()
    own = screens.score(screens.ours(**screens.REPLICATES, **screens.PLATES, **screens.CONTROLS), wells)
    plain = screens.score(screens.z_scores, wells)
    for sought in ("replicates", "mechanism"):
        yield "BBBC021 screen", f"mean average precision: {sought}", own[sought], plain[sought], "z-scores"


def correct(quick):
    studies = {"serrf": correction.serrf()} if quick else correction.sets() | correction.more_sets()
    seeds = 1 if quick else 3
    for name, study in studies.items():
        own = correction.score(correction.ours(study), study, seeds)
        loess = correction.score(lambda X, cases, study=study: correction.qc_loess(X, study), study, seeds)
        yield name, "SD of held-out QCs", own["qc_sd"], loess["qc_sd"], "QC-LOESS"
        yield name, f"effect kept, of {correction.EFFECT}", own["effect"], loess["effect"], "QC-LOESS"


def compare(quick):
    tables = {"amide": comparison.amide()} if quick else comparison.tables()
    summary = partial(comparison.summary, tables=tables, seeds=2 if quick else comparison.SEEDS)
    own, linear = summary(comparison.ours), summary(comparison.linear)
    for design in comparison.DESIGNS:
        data = f"{'amide' if quick else f'{len(tables)} studies'}, groups {design}"
        for score, measure in [("power", "share of true effects found"), ("false", "share of hits that are false")]:
            yield data, measure, own.loc[design, score], linear.loc[design, score], "a linear model with the batch"


def calibrate(quick):
    tasks = {"tablets": transfer.tablets()} if quick else transfer.tasks()
    ratios = []
    for name, splits in tasks.items():
        own, of_pls = transfer.rmsep(transfer.ours, splits), transfer.rmsep(transfer.pls, splits)
        ratios.append(own / of_pls)
        yield name, "RMSEP", own, of_pls, "tuned PLS"
    if quick:
        return
    yield f"those {len(tasks)} tasks", "RMSEP over PLS's", np.exp(np.log(ratios).mean()), 1, "tuned PLS"

    tasks = prediction.tasks()
    own, of_pls = (prediction.table(method, tasks).loc["all"] for method in (prediction.ours, prediction.pls))
    measures = {
        "rmsep": "RMSEP over PLS's",
        "covered": "share inside 95% intervals",
        "silent_beyond": "wrong and unflagged beyond the range",
    }
    for score, measure in measures.items():
        yield f"{len(tasks)} tasks on one instrument", measure, own[score], of_pls[score], "tuned PLS"


JOBS = {job.__name__: job for job in (fit, correct, compare, calibrate)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(JOBS)}")

    print(LINE.format("Job", "Data", "Measure", "twoviews", "Peer", "").rstrip())
    for job in arguments.jobs or JOBS:
        for data, measure, own, theirs, peer in JOBS[job](arguments.quick):
            print(LINE.format(job, data, measure, f"{own:.3f}", f"{theirs:.3f}", peer), flush=True)
    print("These data shaped the defaults." + (" A quick run has fewer of them, and fewer seeds." * arguments.quick))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
