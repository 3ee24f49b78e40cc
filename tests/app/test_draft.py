"""The options that the page's controls add up to."""

from pathlib import Path

import pytest

import twoviews as tv
from twoviews.app.draft import TABLE, Draft
from twoviews.app.reading import read
from twoviews.app.request import Request
from twoviews.dataset.suggestion import suggested_options, suggested_sheet


@pytest.fixture
def draft(tmp_path):
    tv.simulate.assay().assign(weight=lambda rows: rows["m01"] / 7).to_csv(tmp_path / "assay.csv", index=False)
    plain = read(tmp_path, ["assay.csv"], {})
    return Draft({"assay.csv": TABLE}, "correct", suggested=suggested_options(plain.dataset, "correct"), plain=plain)


def test_a_column_has_one_role_and_a_suggestion_can_be_taken_back(draft):
    draft.give_role("group", "batch_key")
    draft.choose("order", None)
    assert draft.options == {"batch_key": ["batch", "group"], "qc": "kind=qc"}
    assert Draft.of(draft.request()).options == draft.options


def test_a_column_that_was_left_alone_becomes_a_feature_and_no_other_does(draft, tmp_path):
    assert list(draft.left_alone()) == ["weight"]
    draft.give_role("weight", "feature")
    draft.choose("order", None)
    features = read(tmp_path, draft.tables, draft.options, "correct").dataset.features
    assert features == [*draft.plain.dataset.features, "weight"]


def test_of_two_batches_neither_is_taken_for_a_sample_sheet(tmp_path):
    assay = tv.simulate.assay()
    assay[:150].to_csv(tmp_path / "large.csv", index=False)
    assay[150:].to_csv(tmp_path / "small.csv", index=False)
    assay.iloc[:, :5].to_csv(tmp_path / "sheet.csv", index=False)
    assert suggested_sheet([tmp_path / "large.csv", tmp_path / "small.csv"]) is None
    assert suggested_sheet(sorted(tmp_path.iterdir())) == tmp_path / "sheet.csv"


def test_a_stored_request_opens():
    request = Request.load(Path(__file__).parents[1] / "formats" / "app-request-1" / "correct-1.json")
    assert request.repeat()[0].startswith("twoviews correct data/assay.csv --")
    assert Draft.of(request).options["qc"] == "kind=qc"


def test_a_map_of_intensities_is_offered_their_logarithms(draft):
    assert suggested_options(draft.plain.dataset, "fit")["preprocess"] == "log2"
    assert "preprocess" not in suggested_options(tv.read(tv.simulate.spectra(), label="protein"), "fit")
