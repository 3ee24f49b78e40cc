import io

import numpy as np
from matplotlib.image import imread

from twoviews.core.findings import Findings
from twoviews.report.hover import name_points
from twoviews.report.page import Section, panel, render


def test_the_pointer_on_a_drawn_point_shows_its_name_at_any_width(browser_page):
    figure = panel()
    ax = figure.add_subplot(ylabel="a label that\nmoves the axes", yscale="log", xlim=(0, 10))
    x, y, names = [1, 9, 9, 50, np.nan], [1, 100, 100, 10, 10], ["<b>red</b>", "blue", "twin", "outside", "missing"]
    ax.scatter(x, y, c=["#ff0000", *["#0000ff"] * 4])
    name_points(ax, x, y, names)
    browser_page.set_content(render("", Findings.of(""), [Section("", "", [figure])]))
    assert browser_page.locator("figure a").count() == 2
    for width in (1280, 360):
        browser_page.set_viewport_size({"width": width, "height": 800})
        pixels = imread(io.BytesIO(browser_page.screenshot()))[..., :3]
        for colour, name in [((1, 0, 0), "<b>red</b>"), ((0, 0, 1), "blue, twin")]:
            top, left = np.argwhere((pixels == colour).all(axis=2)).mean(axis=0)
            browser_page.mouse.move(left, top)
            assert browser_page.locator("figure span:visible").all_inner_texts() == [name]
            assert browser_page.evaluate("document.documentElement.scrollWidth") <= width
        browser_page.mouse.move(0, 0)
        assert browser_page.locator("figure span:visible").count() == 0
