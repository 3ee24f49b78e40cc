import numpy as np
import pandas as pd
import pytest

import twoviews as tv

MARKUP = "<img src=x onerror=alert(1)>$\\frac{$"


@pytest.mark.filterwarnings("ignore:Column .id. is left out as text")
def test_the_pages_of_correct_and_fit_are_offline_and_name_their_samples(browser_page, tmp_path):
    rng, n = np.random.default_rng(0), 60
    plate, qc = np.arange(n) // 20, np.arange(n) % 4 == 0
    values = 2 ** (10 + rng.normal(size=(3, 20))[plate] + rng.normal(size=(n, 20)) * np.where(qc, 0.1, 0.4)[:, None])
    values[7] /= 20
    sheet = {"id": [f"{MARKUP} a{row}" for row in range(n)], MARKUP: [f"{MARKUP}{p}" for p in plate], "at": range(n)}
    frame = pd.DataFrame(sheet | {"qc": qc}).join(pd.DataFrame(values).add_prefix(f"{MARKUP} feature "))
    run = tv.correct(frame, tmp_path / "run", batch_key=MARKUP, order="at", qc="qc=True")

    page, requests = browser_page, []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (tmp_path / "run" / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.locator("script, img[src=x]").count() == 0
    assert page.inner_text("h1") == run.summary["verdict"]
    assert "held-out QCs" in page.inner_text("h1")
    assert "came back" in page.inner_text("header")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 8
    suspects = page.locator("section", has_text="Suspect injections")
    assert f"{MARKUP} a7" in suspects.locator("table").inner_text()
    min(suspects.locator("figure a").all(), key=lambda point: point.bounding_box()["y"]).hover()
    assert page.locator("figure span:visible").all_inner_texts() == [f"{MARKUP} a7"]
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    run = tv.fit(frame, k=2, features=f"{MARKUP} feature 0:", preprocess="log2", diagnose=False)
    page.set_content(run.report())
    max(page.locator("figure").first.locator("a").all(), key=lambda point: point.bounding_box()["x"]).hover(force=True)
    assert run.embedding["id"][run.embedding["z1"].idxmax()] in page.locator("figure span:visible").inner_text()
