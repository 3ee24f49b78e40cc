"""The headline table: each job on tables with its defaults, beside the tool that it replaces.

    python benchmarks/headlines.py [--quick | --unseen] [JOB ...]

`protocols/` defines each measure. By default the data are those that shaped the defaults, so expect less on others.
--quick takes one of them for each job, and fewer seeds. --unseen takes two datasets for each job that shaped nothing.
Never tune on those: if one leads to a change, it joins the others, and a new one takes its place.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from protocols import comparison, correction, embedding, prediction, screens, transfer
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import twoviews as tv

COMPONENTS = 8
LINE = "{:<10} {:<35} {:<36} {:>8} {:>8}  {}"

TUNING, QUICK, UNSEEN = "tuning", "quick", "unseen"
FOOTNOTES = {
    TUNING: "These data shaped the defaults. --unseen takes data that did not.",
    QUICK: "These data shaped the defaults. A quick run has fewer of them, and fewer seeds.",
    UNSEEN: "These data did not shape the defaults.",
}

# Each job below takes one of those modes, and yields rows of: the data, the measure, our figure, the peer's, its name.


def fit(mode):
    table = embedding.corn() if mode == UNSEEN else embedding.tablets()
    yield table.name, "R² on a second spectrometer", *embedded(table, shuffles=1 if mode == QUICK else 5), "PCA"
    if mode == UNSEEN:
        table = embedding.accessions()
        yield table.name, "AUC of replicates by distance", *embedded(table, shuffles=5), "PCA"
    if mode == TUNING:
        wells = screens.bbbc021()
        own = screens.score(screens.ours(**screens.REPLICATES, **screens.PLATES, **screens.CONTROLS), wells)
        plain = screens.score(screens.z_scores, wells)
        for sought in ("replicates", "mechanism"):
            yield "BBBC021 screen", f"mean average precision: {sought}", own[sought], plain[sought], "z-scores"


def embedded(table, shuffles):
    """The mean scores of `tv.fit` and of PCA."""
    scores = []
    for shuffle in range(shuffles):
        for X, train, test in table.folds(shuffle):
            rows = pd.DataFrame(X).add_prefix("x").assign(sample=table.item)
            run = tv.fit(rows.iloc[train], replicates="sample", k=COMPONENTS)
            pca = PCA(COMPONENTS, svd_solver="full").fit(X[train])
            scores.append([table.score(np.asarray(Z), train, test) for Z in (run.transform(rows), pca.transform(X))])
    return np.mean(scores, axis=0)


def correct(mode):
    if mode == TUNING:
        studies = correction.sets() | correction.more_sets()
    else:
        studies = correction.unseen_sets() if mode == UNSEEN else {"serrf": correction.serrf()}
    seeds = 1 if mode == QUICK else 3
    for name, study in studies.items():
        own = correction.score(correction.ours(study), study, seeds)
        loess = correction.score(lambda X, cases, study=study: correction.qc_loess(X, study), study, seeds)
        yield name, "SD of held-out QCs", own["qc_sd"], loess["qc_sd"], "QC-LOESS"
        yield name, f"effect kept, of {correction.EFFECT}", own["effect"], loess["effect"], "QC-LOESS"


def compare(mode):
    if mode == TUNING:
        yield from compared("four studies", comparison.tables())
    elif mode == QUICK:
        yield from compared("amide", {"amide": comparison.amide()}, seeds=2)
    else:
        for name, table in comparison.unseen_tables().items():
            yield from compared(name, {name: table})


def compared(data, tables, seeds=comparison.SEEDS):
    own, linear = (comparison.summary(test, tables, seeds) for test in (comparison.ours, comparison.linear))
    for design in comparison.DESIGNS:
        for score, measure in [("power", "share of true effects found"), ("false", "share of hits that are false")]:
            figures = own.loc[design, score], linear.loc[design, score]
            yield f"{data}, groups {design}", measure, *figures, "a linear model with the batch"


def calibrate(mode):
    if mode == QUICK:
        yield from transferred({"tablets": transfer.tablets()})
    elif mode == TUNING:
        yield from transferred(transfer.tasks())
        yield from predicted("ten tasks on one instrument", prediction.tasks())
    else:
        yield from transferred(transfer.unseen_tasks())
        yield from predicted("forages, two targets", prediction.unseen_tasks())


def transferred(tasks):
    ratios = []
    for name, splits in tasks.items():
        own, of_pls = transfer.rmsep(transfer.ours, splits), transfer.rmsep(transfer.pls, splits)
        ratios.append(own / of_pls)
        yield name, "RMSEP", own, of_pls, "tuned PLS"
    if len(tasks) > 1:
        yield f"those {len(tasks)} tasks", "RMSEP over PLS's", np.exp(np.log(ratios).mean()), 1, "tuned PLS"


def predicted(data, tasks):
    own, of_pls = (prediction.table(method, tasks).loc["all"] for method in (prediction.ours, prediction.pls))
    measures = {
        "rmsep": "RMSEP over PLS's",
        "covered": "share inside 95% intervals",
        "silent_beyond": "wrong and unflagged beyond the range",
    }
    for score, measure in measures.items():
        yield data, measure, own[score], of_pls[score], "tuned PLS"


JOBS = {job.__name__: job for job in (fit, correct, compare, calibrate)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    modes = parser.add_mutually_exclusive_group()
    for mode in (QUICK, UNSEEN):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, default=TUNING)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(JOBS)}")

    print(LINE.format("Job", "Data", "Measure", "twoviews", "Peer", "").rstrip())
    for job in arguments.jobs or JOBS:
        for data, measure, own, theirs, peer in JOBS[job](arguments.mode):
            print(LINE.format(job, data, measure, f"{own:.3f}", f"{theirs:.3f}", peer), flush=True)
    print(FOOTNOTES[arguments.mode])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
