"""A test between groups: real tables, made-up groups and planted effects, so that the truth is known.

A method is `test(table, group) -> effect, low, high, p`, each with a value for every feature. `group` is 1, 0, or NaN
for a row that is no sample.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

import twoviews as tv
from protocols import correction, data_path

DESIGNS = "random", "by batch", "by order"
FEATURES, SEEDS = 250, 24
UNBALANCED = 0.85, 0.15  # the chances of being a case, in the two halves of an unbalanced design


@dataclass
class Table:
    X: np.ndarray  # logarithms, (rows, features)
    batch: np.ndarray  # from 0
    order: np.ndarray
    qc: np.ndarray  # marks the QCs
    study: np.ndarray  # marks the samples
    item: np.ndarray  # rows of one item are replicates, and share their group

    def place(self):
        """How far through its batch each row is, from 0 to 1."""
        return pd.Series(self.order).groupby(self.batch).rank(pct=True).to_numpy()


def table_of(X, batch, order, qc, study, item=None):
    """A `Table` of at most FEATURES features, drawn from those that are mostly present."""
    X = correction.mostly_present(np.asarray(X, float))
    drawn = np.sort(np.random.default_rng(0).permutation(X.shape[1])[:FEATURES])
    rows = np.arange(len(X))
    item = rows if item is None else np.where(study, pd.factorize(np.asarray(item))[0], -1 - rows)
    batch = pd.factorize(np.asarray(batch))[0]
    return Table(X[:, drawn], batch, np.asarray(order, float), np.asarray(qc), np.asarray(study), item)


def from_study(study):
    """A `Table` with all the QCs of a `correction.Study`."""
    return table_of(study.X, study.batch, study.order, study.qc | study.held, study.study)


def serrf():
    return from_study(correction.serrf())


def amide():
    rows = pd.read_csv(data_path("lab/amide.csv.gz"))
    X, kind = correction.log2(rows.iloc[:, 5:]), rows["kind"]
    return table_of(X, rows["batch"], rows["order"], kind == "qc", kind == "sample")


def arabidopsis(file="lab/arabidopsis_lcms.csv.gz"):
    rows = pd.read_csv(data_path(file))
    is_qc = rows["SCode"] == "ref"
    return table_of(rows.iloc[:, 4:], rows["Batch"], rows["SeqNr"], is_qc, ~is_qc, rows["SCode"])


def bioheart():
    rows = pd.read_csv(data_path("lab/bioheart.csv.gz"))
    X, kind = correction.log2(rows.iloc[:, 8:]), rows["kind"]
    return table_of(X, rows["batch"], rows["order"], kind == "qc", kind == "sample", rows["item"])


def tables():
    return {load.__name__: load() for load in (serrf, amide, arabidopsis, bioheart)}


def unseen_tables():
    return {"udn": from_study(correction.udn()), "arabidopsis, GC-MS": arabidopsis("unseen/arabidopsis_gcms.csv.gz")}


def planted(table, design, seed):
    """The table with effects in a tenth of its features, the made-up groups, and each feature's true effect.

    The groups are random, or 85 to 15 between alternate batches, or between early and late in each batch. For even
    seeds the changed features are scattered, and go either way. For odd seeds they are correlated, and all rise.
    """
    rng = np.random.default_rng(seed)
    chance = {
        "random": 0.5,
        "by batch": np.where(table.batch % 2, *UNBALANCED),
        "by order": np.where(table.place() > 0.5, *UNBALANCED),
    }[design]
    is_case = pd.Series(rng.random(len(table.X)) < chance)
    group = np.where(table.study, is_case.groupby(table.item).transform("first"), np.nan)

    samples = pd.DataFrame(table.X[table.study])
    samples -= samples.groupby(table.batch[table.study]).transform("mean")
    features = table.X.shape[1]
    if seed % 2:
        correlation = samples.corrwith(samples[rng.integers(features)]).to_numpy()
        changed = np.argsort(-correlation)[: features // 10]
        sign = 1
    else:
        changed = rng.choice(features, features // 10, replace=False)
        sign = rng.choice([-1, 1], len(changed))

    # In SDs within batches. An unbalanced design has less power, so its effects are larger.
    size = (6 if design == "random" else 8) / np.sqrt(len(np.unique(table.item[table.study])))
    truth = np.zeros(features)
    truth[changed] = size * samples.std().to_numpy()[changed] * sign
    return replace(table, X=table.X + np.outer(group == 1, truth)), group, truth


def score(test, table, design, seeds=SEEDS):
    """Means over seeds, at a false discovery rate of 5%.

    `power` is the share of changed features that are hits, and `false` the share of hits that are unchanged. `null` is
    the share of unchanged features with p under 0.05. `effect` is the estimate over the truth, and `covered` the share
    of true effects inside their intervals.
    """
    rows = []
    for seed in range(seeds):
        changed, group, truth = planted(table, design, seed)
        effect, low, high, p = test(changed, group)
        assert np.isfinite(p).mean() >= 0.98, "nearly every feature can be tested"
        hit, real = correction.hits(p), truth != 0
        rows.append(
            {
                "power": hit[real].mean(),
                "false": hit[~real].sum() / max(hit.sum(), 1),
                "null": np.mean(p[~real] < 0.05),
                "effect": np.median(effect[real] / truth[real]),
                "covered": np.mean(((low <= truth) & (truth <= high))[real]),
            }
        )
    return pd.DataFrame(rows).mean(skipna=False).to_dict()


def summary(test, tables, seeds=SEEDS):
    """A row for each design, with the means over the tables."""
    scores = {(design, name): score(test, table, design, seeds) for design in DESIGNS for name, table in tables.items()}
    return pd.DataFrame(scores).T.groupby(level=0, sort=False).mean().round(3)


def linear(table, group, batch=True, degree=0):
    """Least squares on each item's first row. With `batch`, each batch has a polynomial of `degree` in run order."""
    if batch:
        indicators = np.eye(table.batch.max() + 1)[table.batch]
        place = 2 * table.place()[:, None] - 1
        nuisance = [indicators * place**power for power in range(degree + 1)]
    else:
        nuisance = [np.ones(len(group))]
    rows = table.study & ~pd.Series(table.item).duplicated().to_numpy()
    design = np.column_stack([group, *nuisance])[rows]

    effect, error, degrees_of_freedom = np.transpose([_first_coefficient(design, y) for y in table.X[rows].T])
    half_width = stats.t.ppf(0.975, degrees_of_freedom) * error
    p = 2 * stats.t.sf(np.abs(effect / error), degrees_of_freedom)
    return effect, effect - half_width, effect + half_width, p


def _first_coefficient(design, y):
    """Its estimate, standard error and degrees of freedom, from the rows where y is present."""
    design, y = design[~np.isnan(y)], y[~np.isnan(y)]
    inverse = np.linalg.pinv(design.T @ design, hermitian=True)
    coefficients = inverse @ design.T @ y
    degrees_of_freedom = len(y) - np.trace(inverse @ design.T @ design)
    variance = ((y - design @ coefficients) ** 2).sum() / degrees_of_freedom
    return coefficients[0], np.sqrt(variance * inverse[0, 0]), degrees_of_freedom


def frame(table, group):
    """The data frame and the options, as twoviews takes them."""
    kind = np.select([table.qc, table.study], ["qc", "sample"], "check")
    notes = pd.DataFrame({"batch": [f"b{batch}" for batch in table.batch], "order": table.order, "kind": kind})
    notes["group"] = pd.Series(group).map({0: "control", 1: "case"})
    options = {"batch_key": "batch", "order": "order", "qc": "kind=qc", "scale": "log"}
    if "check" in kind:
        options["validate"] = "kind=check"
    if len(np.unique(table.item)) < len(table.item):
        notes["subject"] = [f"s{item}" for item in table.item]
        options["replicates"] = "subject"
    return pd.concat([notes, pd.DataFrame(table.X).add_prefix("m")], axis=1), options


def corrected_first(table, group, batch=False):
    """`tv.correct` with the group protected, and then a t test."""
    rows, options = frame(table, group)
    corrected = tv.correct(rows, protect="group", check=False, **options).table
    return linear(replace(table, X=corrected.filter(regex=r"^m\d+$").to_numpy(float)), group, batch)


def ours(table, group):
    """`tv.compare` with its defaults, less its check, which may widen the errors."""
    rows, options = frame(table, group)
    results = tv.compare(rows, group="group", reference="control", check=False, **options).results
    results = results.set_index("feature").loc[[f"m{feature}" for feature in range(table.X.shape[1])]]
    return [results[column].to_numpy(float) for column in ("effect", "low", "high", "p")]
