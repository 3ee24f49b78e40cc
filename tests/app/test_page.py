"""The app as its user meets it, in Chromium."""

import json
import shlex
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import twoviews as tv

expect = pytest.importorskip("playwright.sync_api").expect
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    assay = tv.simulate.assay().iloc[:82, :25].rename(columns={"m11": MARKUP})
    assay.assign(age=range(20, 102)).to_csv(folder / "assay.csv", index=False)
    assay.drop(columns="sample").set_axis(assay["sample"]).T.to_csv(folder / "turned.csv", header=False)
    wheat = tv.simulate.spectra(24)
    wheat = wheat[[*wheat.columns[:3], *wheat.columns[3::4]]]
    wheat.loc[10, "1500"] += 3  # a spike
    for instrument, rows in wheat.groupby("instrument"):
        rows.drop(columns=["instrument", "protein"]).to_csv(folder / f"{instrument}.csv", index=False)
    wheat[["sample", "protein"]].drop_duplicates().to_csv(folder / "references.csv", index=False)
    tv.simulate.spectra(3, seed=1).to_csv(folder / "new.csv", index=False)
    (folder / "bad.xlsx").write_text("no workbook")
    return folder


def button(page, name):
    return page.get_by_role("button", name=name)


def upload(page, *paths):
    page.get_by_label("tables").set_input_files(paths)


def run(page, job):
    button(page, f"Run: {job}").click()
    page.get_by_role("link", name="Download the run").wait_for()


def picture(page, panel):
    return page.locator(f"#{panel} img")


def drawn_text(page, panel):
    return picture(page, panel).evaluate("async image => (await fetch(image.src)).text()")


def redrawn(page, panel, action):
    earlier = picture(page, panel).get_attribute("src")
    action()
    expect(picture(page, panel)).not_to_have_attribute("src", earlier)
    return drawn_text(page, panel)


@pytest.fixture
def same_as_the_command(app, page, cli, tmp_path, monkeypatch):
    """Download the run, give the shell the command that the page shows, and compare one table of each."""

    def check(table):
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the run").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "downloaded")
        [downloaded] = (tmp_path / "downloaded").iterdir()
        button(page, "Repeat").click()
        _, *words, _ = shlex.split(page.locator("pre").first.inner_text())
        monkeypatch.chdir(app.folder)
        assert cli(*words, tmp_path / (table if words[0] == "predict" else "again")).status == 0
        again = tmp_path / table if words[0] == "predict" else tmp_path / "again" / table
        pd.testing.assert_frame_equal(pd.read_csv(downloaded / table), pd.read_csv(again))
        page.locator(".tabs button").first.click()
        return downloaded, " ".join(words)

    return check


def test_after_a_bad_file_a_table_is_corrected_and_explored(page, files, same_as_the_command):
    upload(page, files / "bad.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("bad.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("workbook")
    upload(page, files / "assay.csv")
    expect(page.get_by_label("Role of batch")).to_have_value("batch_key")
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "No, age is no measurement").click()
    expect(page.get_by_label("Role of age")).to_have_value("ignore")
    page.get_by_label("Role of m02").select_option("ignore")
    expect(page.locator("#start")).to_contain_text("age,m02")

    button(page, "Run: correct").click()
    button(page, "Cancel").wait_for()
    page.reload()
    downloaded, command = same_as_the_command("corrected.csv")
    assert "--ignore age,m02" in command and "--qc kind=qc" in command and "--protect group" in command
    stored = tv.load(downloaded)
    expect(page.locator("h1")).to_have_text(stored.summary["verdict"])

    feature = redrawn(page, "feature", lambda: page.get_by_label("Feature", exact=False).first.select_option(MARKUP))
    assert "&lt;img src=x onerror=alert(1)&gt;, after" in feature
    assert "treated" in redrawn(page, "overview", lambda: page.get_by_label("Colour by").select_option("group"))
    assert page.locator("img[src=x]").count() == 0

    button(page, "For a paper").click()
    expect(page.locator(".methods")).to_contain_text(f"twoviews {tv.__version__}")
    expect(page.locator(".gallery img")).to_have_count(len(list(downloaded.glob("figures/*.svg"))))
    button(page, "Report").click()
    expect(page.frame_locator("iframe").locator("h1")).to_have_text(stored.summary["verdict"])


def test_groups_are_compared_after_a_question_and_the_volcano_opens_a_feature(page, files, same_as_the_command):
    upload(page, files / "turned.csv")
    page.get_by_role("alert").get_by_role("button", name="Yes").click()
    page.get_by_label("Compare groups").check()
    run(page, "compare")
    downloaded, command = same_as_the_command("results.csv")
    assert "--transpose" in command and "--group group" in command

    second = tv.load(downloaded).results.nsmallest(2, "p")["feature"].iloc[1]
    picture(page, "sample").wait_for()
    dots = json.loads(page.locator("#overview figure").get_attribute("data-points"))
    left, top = next((left, top) for left, top, name in dots if name == second)
    box = picture(page, "overview").bounding_box()
    place = {"x": box["width"] * left / 100, "y": box["height"] * top / 100}
    assert f"{second}, by group" in redrawn(page, "feature", lambda: picture(page, "overview").click(position=place))


def test_two_instruments_are_calibrated_without_a_suspect_and_predict(page, files, same_as_the_command):
    upload(page, files / "A.csv", files / "references.csv", files / "B.csv")
    expect(page.get_by_label("Use of references.csv")).to_have_value("sheet")
    run(page, "calibrate")
    expect(page.locator("#sample .caution")).to_contain_text("S0-006")
    assert "S0-006" in drawn_text(page, "sample")

    button(page, "Exclude it, and run again").click()
    expect(page.locator("header")).to_contain_text("without sample=S0-006")
    downloaded, _ = same_as_the_command("held_out.csv")
    assert {*pd.read_csv(downloaded / "held_out.csv")["sample"]} == {f"S0-{i:03}" for i in range(1, 25) if i != 6}


@pytest.mark.filterwarnings("ignore:.* marked as unusual")
def test_a_calibration_from_the_shell_is_listed_and_predicts(app, page, files, same_as_the_command):
    wheat = tv.simulate.spectra(14)
    tv.calibrate(wheat, app.folder / "runs" / "by hand", target="protein", replicates="sample", preprocess="snv")
    button(page, "New analysis").click()
    button(page, "by hand").click()
    button(page, "Predict new samples").click()
    expect(page.locator("h1")).to_have_text("Predict by by hand")
    upload(page, files / "new.csv")
    run(page, "predict")
    expect(page.get_by_role("columnheader", name="protein_predicted")).to_be_visible()
    downloaded, _ = same_as_the_command("predicted.csv")
    button(page, "Repeat").click()
    exec(page.locator("pre").nth(1).inner_text(), names := {})
    predicted = pd.read_csv(downloaded / "predicted.csv")["protein_predicted"]
    assert names["predicted"]["protein_predicted"].tolist() == pytest.approx(predicted.tolist(), rel=1e-5)


def test_an_example_is_mapped_by_keyboard_alone_and_opens_after_a_restart(app, page, same_as_the_command, start_app):
    def tab_to(target):
        target.wait_for()
        for _ in range(60):
            if target.evaluate("element => element == document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("The keyboard does not reach it.")

    tab_to(button(page, "Wheat spectra from two instruments"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("radio", name="Calibrate"))
    for job in ("compare", "correct", "map"):  # the focus outlasts each new drawing of the panel
        page.keyboard.press("ArrowLeft")
        button(page, f"Run: {job}").wait_for()
    tab_to(button(page, "Run: map"))
    page.keyboard.press("Enter")
    picture(page, "sample").wait_for()
    tab_to(page.locator("#feature select"))
    assert "1110, as measured" in redrawn(page, "feature", lambda: page.keyboard.press("ArrowDown"))
    expect(page.locator("#feature select")).to_be_focused()
    downloaded, _ = same_as_the_command("embedding.csv")

    with start_app(app.folder) as restarted:
        page.goto(restarted.address)
        button(page, downloaded.name).click()
        expect(page.locator("h1")).to_have_text(tv.load(downloaded).summary["verdict"])
        assert "z1" in drawn_text(page, "overview")


def test_the_page_answers_while_a_job_runs_and_cancelling_leaves_nothing(app, page):
    before = sorted(Path(app.folder, "runs").iterdir())
    button(page, "Wheat spectra from two instruments").click()
    button(page, "Run: calibrate").click()
    button(page, "Cancel").wait_for()
    button(page, "New analysis").click()
    button(page, "running…").click()
    button(page, "Cancel").click()
    expect(button(page, "Run: calibrate")).to_be_enabled()
    assert sorted(Path(app.folder, "runs").iterdir()) == before


def test_too_large_a_file_is_refused_before_it_is_sent(app, page, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2 * 10**9 + 1)
    upload(page, tmp_path / "huge.csv")
    expect(page.locator("#notice")).to_contain_text("huge.csv is too large. The app takes files of up to 2 GB")
    assert not list(app.folder.rglob("huge.csv"))
