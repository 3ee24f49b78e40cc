"""With no batches or drift, the statistics are limma's. limma/make.R wrote what it gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

LIMMA = Path(__file__).parent / "limma"
NUMBERS = ["effect", "low", "high", "p", "q"]
STUDY = pd.read_csv(LIMMA / "study.csv")


def assert_as_limma(run, contrast, case):
    expected = pd.read_csv(LIMMA / "expected.csv").query("case == @case").set_index("feature")
    found = run.results[run.results["contrast"] == contrast].set_index("feature").loc[expected.index]
    assert len(found) >= 20
    np.testing.assert_allclose(found[NUMBERS], expected[NUMBERS], rtol=3e-4)


def compare(table, **options):
    return tv.compare(table, features="m1:m30", scale="log", check=False, **options)


@pytest.mark.parametrize(
    ("case", "rows", "options", "contrast"),
    [
        ("three against three", 6, {"group": "diet"}, "b vs a"),
        ("overall", 9, {"group": "diet", "covariates": "age"}, "overall"),
        ("one of three", 9, {"group": "diet", "covariates": ["age"]}, "c vs a"),
        ("quantity", 9, {"group": "age"}, "per unit of age"),
        ("pairs", 9, {"group": "diet", "pairs": "litter"}, "b vs a"),
    ],
)
def test_a_small_study(case, rows, options, contrast):
    assert_as_limma(compare(STUDY[:rows], **options), contrast, case)


def test_missing_cells_cost_their_degrees_of_freedom():
    table = STUDY[:6].copy()
    for feature, rows in {"m2": [0], "m7": [1, 4], "m12": [2, 3, 4], "m20": [0, 1, 3, 5]}.items():
        table.loc[rows, feature] = np.nan
    assert_as_limma(compare(table, group="diet"), "b vs a", "missing cells")


def test_technical_replicates_give_what_their_means_give():
    study = STUDY[:6].assign(mouse=list("uvwxyz"))
    noise = np.random.default_rng(0).normal(0, 0.3, (6, 30))
    features = study.filter(regex=r"^m\d")
    injections = [study.assign(**(features + sign * noise)) for sign in (-1, 0, 1)]
    run = compare(pd.concat(injections), group="diet", replicates="mouse")
    assert_as_limma(run, "b vs a", "three against three")


def test_the_bladder_arrays(data):
    arrays = pd.read_csv(data / "lab/bladder_expr.csv.gz", index_col=0).T.reset_index(drop=True)
    cancer = pd.read_csv(data / "lab/bladder_pheno.csv")[["cancer"]]
    run = tv.compare(pd.concat([cancer, arrays], axis=1), group="cancer", check=False)
    assert_as_limma(run, "Cancer vs Normal", "bladder")
    assert_as_limma(run, "overall", "bladder overall")
