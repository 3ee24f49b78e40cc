"""Each paragraph says what was done to this table, and nothing that was not."""

import re

import numpy as np
import pytest

import twoviews as tv

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}


@pytest.fixture(scope="module")
def assay():
    return tv.simulate.assay().iloc[:82, :25]


@pytest.fixture(scope="module")
def wheat():
    wheat = tv.simulate.spectra(14)
    return wheat[[*wheat.columns[:3], *wheat.columns[3::3]]]


def paragraph_of(run):
    """Whatever it cites is listed under it, and nothing else is."""
    paragraph, settings, *references = run.methods().strip().split("\n\n")
    cited = set(re.findall(r"((?:Van )?[A-Z]\w+) (?:et al\. |and \w+ )?(\d{4})[),]", paragraph))
    assert {re.match(r"((?:Van )?\w+).*?\((\d{4})\)", reference).groups() for reference in references} == cited
    assert f"twoviews {tv.__version__}" in paragraph and settings.endswith(")")
    assert not re.search(r"None|nan|\(\)|  ", paragraph)
    return paragraph


def test_a_correction(assay, tmp_path, monkeypatch):
    run = tv.correct(assay, protect="group", normalize="pqn", max_rsd=0.2, exclude="sample=S002", **RUN)
    held_out = run.summary["scores"]["gains"][0]
    for words in ("82 measurements of 20 features", "Dieterle", "random walk along 'order'", "over 20%", "sample=S002"):
        assert words in paragraph_of(run)
    assert f"{held_out['before']:.1%} before the correction and {held_out['after']:.1%} after" in paragraph_of(run)
    plain = tv.correct(assay[assay["kind"] != "qc"], batch_key="batch", ignore="order", check=False)
    assert not re.search("drift|QC|held out", paragraph_of(plain))

    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    run.save(tmp_path)
    assert (tmp_path / "methods.txt").read_text(encoding="utf-8") == tv.load(tmp_path).methods() == run.methods()


def test_a_comparison(assay):
    sizes = assay["group"].value_counts()
    paragraph = paragraph_of(tv.compare(assay, group="group", reference="treated", **RUN))
    assert f"treated (n = {sizes['treated']}) and control (n = {sizes['control']})" in paragraph
    assert "treated as the reference" in paragraph and "Benjamini" in paragraph
    paragraph = paragraph_of(tv.compare(assay[assay["kind"] != "qc"], group="order", ignore="batch", check=False))
    assert "linear trend with 'order'" in paragraph and not re.search("mixed|artificial", paragraph)


def test_a_calibration_and_its_update(wheat):
    run = tv.calibrate(wheat, target="protein", replicates="sample", preprocess="snv,savgol:7:2:1")
    paragraph = paragraph_of(run)
    assert "window 7, order 2, derivative 1" in paragraph and "replicates (sample)" in paragraph
    assert (
        f"14 held-out samples, the root mean square error was {run.summary['targets']['protein']['rmsep']:.3g}"
        in paragraph
    )
    assert "offset of" in paragraph_of(run.update(wheat.assign(protein=wheat["protein"] + 20)))


def test_an_embedding(wheat):
    with_gap = wheat.copy()
    with_gap.iloc[0, 5] = np.nan
    run = tv.fit(with_gap, replicates="sample", label="protein", method="reconstruction", alignment=3, k=2)
    for words in ("2 coordinates by linear reconstruction", "α of 3 (fixed)", "Missing values (1)", "'protein' served"):
        assert words in paragraph_of(run)
    assert not re.search("Unwanted|unit variance", paragraph_of(tv.fit(wheat, label="protein", standardize=False)))


def test_an_embedding_of_matched_batches_or_of_every_feature(assay, wheat):
    matched = tv.fit(assay, batch_key="batch", ignore="order", preprocess="log2", strength=3, diagnose=False)
    assert "mixture model" in paragraph_of(matched) and "strength of 3" in paragraph_of(matched)
    left = tv.fit(assay, batch_key="batch", ignore="order", preprocess="log2", strength=0, diagnose=False)
    assert "No correction" in paragraph_of(left) and "Unwanted" not in paragraph_of(left)
    whitened = tv.fit(wheat, replicates="sample", batch_key="instrument", label="protein", k="all")
    assert "47 coordinates" in paragraph_of(whitened) and "had weights of" in paragraph_of(whitened)
