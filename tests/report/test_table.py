import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import twoviews as tv
from twoviews.report import table_figures

MARKUP = "<script>document.title='ran'</script><img src=x>$\\frac{$"


def test_the_page_opens_offline_fits_any_width_and_keeps_text_as_text(cli, paired, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    X, item, signal = paired()
    frame = pd.DataFrame(X).add_prefix(MARKUP).assign(item=item, site=np.arange(len(X)) % 2)
    frame[label := f"<b>{MARKUP}"] = np.where(signal[:, 0] > 0, MARKUP, "_" + "w" * 200)
    frame.to_csv(tmp_path / "<i>.csv", index=False)
    flags = "--replicates", "item", "--batch-key", "site", "--label", label, "-k", 3, "--out", tmp_path / "run"
    assert cli("fit", tmp_path / "<i>.csv", *flags).status == 0

    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "run" / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.locator("script, b, i, img[src=x]").count() == 0
        assert label in page.inner_text("body")
        assert page.inner_text("h1").startswith("Use ")
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 8
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_figures_draw_the_models_own_numbers(paired):
    X, item, _ = paired()
    found = tv.diagnose(X, n_components=3, replicates=item)
    model, axes = found.estimator, iter(Figure().subplots(5))
    assert [bar.get_height() for bar in table_figures.plot_spectrum(next(axes), model).patches] == [*model.eigenvalues_]

    dashes = [
        line.get_xdata()[0] for line in table_figures.plot_curves(next(axes), found).lines if line.get_ls() == "--"
    ]
    assert dashes == [found.alpha_je, found.alpha_rc]

    wavelengths = np.arange(1100, 980, -10)
    curve = table_figures.plot_loadings(next(axes), model, wavelengths.astype(str)).lines[1]
    np.testing.assert_array_equal(curve.get_xdata(), wavelengths[::-1])
    assert np.corrcoef(curve.get_ydata(), model.components_[0, ::-1])[0, 1] == pytest.approx(1)

    legend = table_figures.plot_embedding(next(axes), model.transform(X), [f"s{i % 40}" for i in item]).get_legend()
    assert legend.get_texts()[-1].get_text() == "others"
    with pytest.raises(tv.InputError, match="no curves"):
        table_figures.plot_curves(next(axes), tv.diagnose(X))
