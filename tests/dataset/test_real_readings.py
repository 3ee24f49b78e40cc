"""No real table loses a feature to the caution, or is asked for its scale. The counts are those of the data's notes."""

import warnings

import pytest

import twoviews as tv

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}
TABLES = {
    "lab/amide.csv.gz": (RUN, 500, "raw"),
    "lab/arabidopsis_lcms.csv.gz": ({"replicates": "SCode", "qc": "SCode=ref"}, 567, "log"),
    "lab/bioheart.csv.gz": (RUN | {"replicates": "item"}, 53, "raw"),
    "lab/bladder_expr.csv.gz": ({"transpose": True}, 5000, "log"),
    "lab/devset.csv.gz": ({"order": "order", "qc": "kind=qc", "replicates": "item"}, 103, "raw"),
    "lab/plubell.csv.gz": ({"batch_key": "batch", "qc": "kind=qc", "replicates": "item"}, 4350, "raw"),
    "lab/probatch_proteome.csv.gz": ({"transpose": True}, 366, "raw"),
    "lab/raman_fishoil.csv.gz": ({"replicates": "sample"}, 3471, "raw"),
    "lab/serrf_lipidomics.xlsx": ({"transpose": True, "qc": "sampleType=qc"}, 268, "raw"),
    "lab/uv.csv.gz": ({"batch_key": "instrument"}, 33, "log"),
    "screens/bbbc021.parquet": ({"replicates": "Metadata_treatment"}, 516, None),
    "tabular/Data_Cortex_Nuclear.csv": ({"replicates_pattern": "^(.+)_"}, 77, "raw"),
    "tabular/ReplicatedAcousticFeatures-ParkinsonDatabase.csv": ({"replicates": "ID"}, 44, None),
    "tabular/SQ00015054_normalized_feature_select.csv.gz": ({}, 454, None),
    "tabular/nir_mayonnaise.csv": ({}, 351, None),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_features_are_the_measurements(data, name):
    options, n_features, scale = TABLES[name]
    with warnings.catch_warnings(action="ignore", category=tv.DataWarning):
        plan = tv.read(data / name, **options).plan
    assert len(plan.features) == n_features, plan.left_alone
    assert plan.scale == (scale or plan.scale)
