"""A screen: how well held-out compounds find their replicates and their mechanism, and how many controls become hits.

A method is `embed(table, fitted) -> Z`. It learns from the rows that `fitted` marks, and embeds all rows.
"""

import numpy as np
import pandas as pd

import twoviews as tv
from protocols import data_path
from protocols.correction import hits

# What `ours` can be told.
REPLICATES = {"replicates": "Metadata_treatment"}
PLATES = {"batch_key": "Metadata_Plate"}
CONTROLS = {"qc": "Metadata_type=negcon"}
FOLDS, NULL_DRAWS = 3, 2000


def bbbc021():
    return pd.read_parquet(data_path("screens/bbbc021.parquet"))


def features(table):
    return table[[column for column in table if not column.startswith("Metadata")]]


def is_control(table):
    return (table["Metadata_type"] == "negcon").to_numpy()


def average_precision(similarity, right):
    """Of the wells that `right` marks, when all are ranked by similarity. NaN if it marks none."""
    ranked = right[np.argsort(-similarity)]
    if not ranked.any():
        return np.nan
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    return precision[ranked].mean()


def cosines(Z, control):
    """Between all pairs of wells, about the mean of the controls."""
    Z = np.asarray(Z, float)
    Z = Z - Z[control].mean(axis=0)
    Z /= np.linalg.norm(Z, axis=1, keepdims=True)
    return Z @ Z.T


def score(embed, table, kin="Metadata_compound"):
    """Mean average precisions over the treatments of held-out compounds, and `false_hits`.

    A well seeks its `replicates` on other plates, among the other compounds. It seeks its `mechanism` in wells that
    differ in the column `kin`, among the other mechanisms.
    """
    treatment, compound, mechanism, plate = (
        table[f"Metadata_{name}"].to_numpy(str) for name in ("treatment", "compound", "moa", "Plate")
    )
    family, treated = table[kin].to_numpy(str), ~is_control(table)
    compounds = np.random.default_rng(0).permutation(np.unique(compound[treated]))

    def retrieval(similarity, right, wrong):
        ranked = right | (wrong & treated)
        return average_precision(similarity[ranked], right[ranked])

    rows = []
    for fold in range(FOLDS):
        held = np.isin(compound, compounds[fold::FOLDS]) & treated
        similarity = cosines(embed(table, ~held), ~treated)
        for well in np.flatnonzero(held):
            replicates = (treatment == treatment[well]) & (plate != plate[well])
            relatives = (mechanism == mechanism[well]) & (family != family[well])
            rows.append(
                {
                    "treatment": treatment[well],
                    "replicates": retrieval(similarity[well], replicates, compound != compound[well]),
                    "mechanism": retrieval(similarity[well], relatives, mechanism != mechanism[well]),
                }
            )
    means = pd.DataFrame(rows).groupby("treatment").mean().mean()
    return means.round(3).to_dict() | {"false_hits": false_hits(embed, table)}


def false_hits(embed, table, fakes=20):
    """Rename control wells as `fakes` compounds of three wells, fit all rows, and count those that then stand out."""
    rng = np.random.default_rng(0)
    triples = rng.permutation(np.flatnonzero(is_control(table)))[: 3 * fakes].reshape(fakes, 3)
    return _hits_among(triples, embed, table, rng)


def false_hits_in_sets(embed, table):
    """The same, where a fake lies as a real compound does: on three plates that hold one layout."""
    rng, control, plate = np.random.default_rng(0), is_control(table), table["Metadata_Plate"].to_numpy(str)
    layouts = table[~control].groupby("Metadata_Plate", observed=True)["Metadata_treatment"].min()
    sets = [plates[:3] for plates in layouts.groupby(layouts).groups.values() if len(plates) >= 3]
    triples = [[rng.choice(np.flatnonzero(control & (plate == str(each)))) for each in plates] for plates in sets]
    return _hits_among(np.array(triples), embed, table, rng), len(triples)


def _hits_among(triples, embed, table, rng):
    table = table.copy()
    for number, wells in enumerate(triples):
        table.loc[wells, ["Metadata_treatment", "Metadata_type"]] = f"fake{number}", "trt"
    controls = np.flatnonzero(is_control(table))
    similarity = cosines(embed(table, np.ones(len(table), bool)), controls)

    def activity(wells):
        """How well these wells find each other among the controls."""
        precisions = []
        for well in wells:
            others = np.union1d(controls, wells)
            others = others[others != well]
            precisions.append(average_precision(similarity[well, others], np.isin(others, wells)))
        return np.mean(precisions)

    null = np.array([activity(rng.choice(controls, 3, replace=False)) for _ in range(NULL_DRAWS)])
    p = [(1 + (null >= activity(wells)).sum()) / (1 + NULL_DRAWS) for wells in triples]
    return int(hits(p).sum())


def z_scores(table, fitted):
    X = features(table)
    return ((X - X.mean()) / X.std().replace(0, 1)).to_numpy()


def ours(**options):
    """The method that calls `tv.fit` with these options.

    The fitted rows get the coordinates that the run wrote for them. It is not told what the other wells hold.
    """

    def embed(table, fitted):
        run = tv.fit(table[fitted], **options)
        unnamed = [f"w{well}" for well in range(len(table))]
        Z = np.array(run.transform(table.assign(Metadata_treatment=unnamed, Metadata_compound="?", Metadata_moa="?")))
        Z = Z.astype(float)
        Z[fitted] = run.embedding.filter(regex=r"^z\d+$").to_numpy()
        return Z

    return embed
