"""A corrected table: the spread of held-out QCs, and whether a planted effect survives without false hits.

A method is `correct(X, cases) -> X`, on logarithms. `cases` marks the samples that have the planted effect, for a
method that is told the groups.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

import twoviews as tv
from protocols import data_path

MOST_MISSING = 0.2  # a feature with a larger share of missing values is left out
EFFECT, PLANTED_FEATURES = 0.5, 10
FALSE_DISCOVERY_RATE = 0.05
FAILED_LEVEL = -3  # an injection this far below the QCs, in log2, has failed


@dataclass
class Study:
    """Rows in run order. A row that is in none of `qc`, `held` and `study` is only for validation."""

    X: np.ndarray  # logarithms, (rows, features)
    batch: np.ndarray
    order: np.ndarray
    qc: np.ndarray  # marks the QCs that a method may fit
    held: np.ndarray  # marks the QCs that score it
    study: np.ndarray  # marks the samples


def study_of(X, batch, order, is_qc, is_sample):
    """A `Study` in which every second QC of each batch is held out."""
    by_order = np.argsort(np.asarray(order), kind="stable")
    X, batch, order, is_qc, is_sample = (np.asarray(each)[by_order] for each in (X, batch, order, is_qc, is_sample))
    qc_number = pd.Series(is_qc).groupby(batch).cumsum().to_numpy()
    held = is_qc & (qc_number % 2 == 0)
    return Study(mostly_present(X), batch, order.astype(float), is_qc & ~held, held, is_sample)


def mostly_present(X):
    return X[:, np.isnan(X).mean(axis=0) <= MOST_MISSING]


def log2(intensities):
    return np.log2(intensities.where(intensities > 0))


def serrf():
    sheet = pd.read_excel(data_path("lab/serrf_lipidomics.xlsx"), header=None)
    batch, kind, order = (sheet.iloc[row, 2:] for row in range(3))
    X = np.log2(sheet.iloc[4:, 2:].T.astype(float))
    return study_of(X, batch, order.astype(int), kind == "qc", kind == "sample")


def arabidopsis(file="lab/arabidopsis_lcms.csv.gz"):
    table = pd.read_csv(data_path(file))
    is_qc = table["SCode"] == "ref"
    return study_of(table.iloc[:, 4:], table["Batch"], table["SeqNr"], is_qc, ~is_qc)


def _injections(table, notes):
    """A table of intensities, after as many columns of notes."""
    kind = table["kind"]
    return study_of(log2(table.iloc[:, notes:]), table["batch"], table["order"], kind == "qc", kind == "sample")


def amide():
    return _injections(pd.read_csv(data_path("lab/amide.csv.gz")), notes=5)


def bioheart():
    """Its failed injections stay in the table, but are not scored."""
    study = _injections(pd.read_csv(data_path("lab/bioheart.csv.gz")), notes=8)
    level = np.nanmedian(study.X - np.nanmedian(study.X[study.held], axis=0), axis=1)
    study.held &= level > FAILED_LEVEL
    return study


def devset():
    """One batch, without its dilution series."""
    table = pd.read_csv(data_path("lab/devset.csv.gz")).query("kind != 'dilution'")
    kind = table["kind"]
    return study_of(log2(table.iloc[:, 5:]), np.ones(len(table), int), table["order"], kind == "qc", kind == "sample")


def udn():
    table = pd.read_csv(data_path("unseen/udn.csv.gz"))
    kind = table["kind"]
    return study_of(table.iloc[:, 3:], table["batch"], table["order"], kind == "qc", kind == "sample")


def sets():
    return {"serrf": serrf(), "arabidopsis": arabidopsis()}


def more_sets():
    return {"amide": amide(), "bioheart": bioheart(), "devset": devset()}


def unseen_sets():
    return {"udn": udn(), "arabidopsis, GC-MS": arabidopsis("unseen/arabidopsis_gcms.csv.gz")}


def probatch():
    """A study without QCs, and each row's mouse, for `repeatability`."""
    sheet = pd.read_csv(data_path("lab/probatch_samples.csv"), index_col=0).sort_values("order")
    X = np.log2(pd.read_csv(data_path("lab/probatch_proteome.csv.gz"), index_col=0).T.loc[sheet.index])
    is_qc = np.zeros(len(X), bool)
    return study_of(X, sheet["MS_batch"], sheet["order"], is_qc, ~is_qc), sheet["EarTag"].to_numpy(str)


def score(correct, study, seeds=3):
    """The scores of `_score_once`, as means over the seeds."""
    scores = pd.DataFrame(_score_once(correct, study, seed) for seed in range(seeds))
    return scores.mean(skipna=False).round(3).to_dict()


def _score_once(correct, study, seed):
    """Add EFFECT to a few features in half of the samples, correct the table, and test every feature.

    `qc_sd` and `study_sd` are the median SDs of the held-out QCs and of the samples. `effect` is what is left of
    EFFECT, and `true` and `false` count the hits. Half of the held-out QCs get the effect too, so a method that only
    pulls them together shows in `held_effect`.
    """
    rng = np.random.default_rng(seed)
    cases = study.study & (rng.random(len(study.X)) < 0.5)
    controls = study.study & ~cases
    planted = rng.choice(study.X.shape[1], PLANTED_FEATURES, replace=False)
    spiked = study.held & (np.cumsum(study.held) % 2 == 0)
    X = study.X.copy()
    X[np.ix_(cases | spiked, planted)] += EFFECT

    Y = np.where(np.isnan(X), np.nan, correct(X, cases))
    assert (np.isnan(Y) == np.isnan(X)).all(), "a corrected table keeps every value"

    held_effect = np.nanmedian(_difference(Y, spiked, study.held & ~spiked)[planted])
    Y[np.ix_(spiked, planted)] -= EFFECT
    hit = hits(stats.ttest_ind(Y[cases], Y[controls], equal_var=False, nan_policy="omit").pvalue)
    return {
        "qc_sd": np.nanmedian(np.nanstd(Y[study.held], axis=0, ddof=1)),
        "study_sd": np.median(np.nanstd(Y[study.study], axis=0)),
        "effect": np.median(_difference(Y, cases, controls)[planted]),
        "held_effect": held_effect,
        "true": hit[planted].sum(),
        "false": hit.sum() - hit[planted].sum(),
    }


def _difference(Y, rows, other_rows):
    return np.nanmean(Y[rows], axis=0) - np.nanmean(Y[other_rows], axis=0)


def hits(p):
    """Which p values pass Benjamini and Hochberg's procedure. A missing one does not."""
    return stats.false_discovery_control(np.nan_to_num(p, nan=1)) < FALSE_DISCOVERY_RATE


def validate_rsd(intensities):
    """The median relative SD of the features, in percent."""
    return float(100 * np.median(intensities.std(axis=0, ddof=1) / intensities.mean(axis=0)))


def repeatability(Y, item):
    """The mean over features of 1 - the pooled variance within items / the variance of all rows."""
    Y = pd.DataFrame(Y)
    by_item = Y.groupby(item)
    degrees_of_freedom = (by_item.count() - 1).clip(lower=0).sum()
    within = ((Y - by_item.transform("mean")) ** 2).sum() / degrees_of_freedom
    return float((1 - within / Y.var()).mean())


def bladder(correct):
    """Score `correct(X, batch, group) -> X` on arrays whose groups go partly with their batches.

    `slope` is the share that is kept of Cancer - Normal, as seen in the one batch that has both. `batch_left` is the
    share of variance that the batch still explains, and `null_hits` counts hits on three permutations of the groups.
    """
    sheet = pd.read_csv(data_path("lab/bladder_pheno.csv"), index_col=0)
    X = pd.read_csv(data_path("lab/bladder_expr.csv.gz"), index_col=0).T.to_numpy()
    batch, group = sheet["batch"].to_numpy(), sheet["cancer"].to_numpy(str)
    cancer, normal, mixed = group == "Cancer", group == "Normal", batch == 2

    Y = correct(X, batch, group)
    before, after = _difference(X, cancer & mixed, normal & mixed), _difference(Y, cancer, normal)
    batch_left = 1 - _residual_squares(Y, group, batch) / _residual_squares(Y, group)

    null_hits = []
    for seed in range(3):
        permuted = np.random.default_rng(seed).permutation(group)
        Y = correct(X, batch, permuted)
        p = stats.f_oneway(*(Y[permuted == name] for name in np.unique(permuted))).pvalue
        null_hits.append(int(hits(p).sum()))
    return {
        "slope": round(float(after @ before / (before @ before)), 3),
        "batch_left": round(float(np.median(batch_left)), 3),
        "null_hits": null_hits,
    }


def _residual_squares(Y, *factors):
    design = np.hstack([pd.get_dummies(factor).to_numpy(float) for factor in factors])
    return ((Y - design @ np.linalg.lstsq(design, Y, rcond=None)[0]) ** 2).sum(axis=0)


def ours(study):
    """The method that calls `tv.correct` with its defaults. It is not told that the held-out rows are QCs."""

    def correct(X, cases):
        values = pd.DataFrame(X).add_prefix("m")
        kind = np.select([study.qc, study.study], ["qc", "sample"], "check")
        table = values.assign(batch=study.batch.astype(str), order=study.order, kind=kind)
        rows = {option: f"kind={name}" for option, name in [("qc", "qc"), ("validate", "check")] if name in kind}
        run = tv.correct(table, batch_key="batch", order="order", scale="log", check=False, **rows)
        return run.table[values.columns].to_numpy(float)

    return correct


def median_centred(X, study):
    Y = X.copy()
    for batch in np.unique(study.batch):
        own = study.batch == batch
        Y[own] -= np.nanmedian(X[own & study.study], axis=0)
    return Y


def qc_loess(X, study):
    """Subtract a LOESS curve through each batch's QCs, or their median if they are under eight."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    Y = X.copy()
    for batch in np.unique(study.batch):
        own = study.batch == batch
        for feature, values in enumerate(X.T):
            seen = own & study.qc & ~np.isnan(values)
            if seen.sum() >= 8:
                curve = lowess(values[seen], study.order[seen], frac=0.5, it=0)
                Y[own, feature] -= np.interp(study.order[own], *curve.T)
            elif seen.any():
                Y[own, feature] -= np.median(values[seen])
            else:
                Y[own, feature] -= np.nanmedian(values[study.qc])
    return Y


def pqn(X):
    """Probabilistic quotient normalisation, on logarithms."""
    return X - np.nanmedian(X - np.nanmedian(X, axis=0), axis=1, keepdims=True)
