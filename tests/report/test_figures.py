from xml.etree import ElementTree

import numpy as np
import pytest

import twoviews as tv
from twoviews.report.hover import each_point, name_points
from twoviews.report.page import panel
from twoviews.report.scatter import hold_outliers_at_edge, scatter_by
from twoviews.report.svg import svg_of


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_each_figure_of_a_report_is_a_file_whose_text_can_be_edited(tmp_path):
    name = "../<b>\x01day"
    wheat = tv.simulate.spectra(12).rename(columns={"instrument": name})
    run = tv.fit(wheat, tmp_path, batch_key=name, replicates="sample", ignore="protein", k=2, diagnose=False)
    figures = [each for each in run.summary["files"] if each.endswith(".svg")]
    assert len(figures) == run.report().count("<img") == len(list(tmp_path.glob("figures/*")))
    assert figures[0] == "figures/01-the-embedding-coloured-by-b-day.svg"
    assert {"z1", "z2", "../<b>day", "A", "B"} <= set(texts_of((tmp_path / figures[0]).read_bytes()))


@pytest.mark.parametrize(("n_points", "pixels"), [(500, False), (20_000, True)])
def test_only_a_crowd_of_points_becomes_pixels(n_points, pixels):
    figure = panel()
    figure.add_subplot().scatter(*np.random.default_rng(0).normal(size=(2, n_points)))
    svg = svg_of(figure)
    assert ("<image" in svg) == pixels
    assert len(svg) < 500_000


def test_thirty_batches_each_have_a_style_and_an_entry_within_the_figure():
    figure, batch = panel(), [f"B{i % 30 + 1}" for i in range(300)]
    ax = figure.add_subplot()
    scatter_by(ax, *np.random.default_rng(0).normal(size=(2, 300)), batch, "batch")
    figure.draw_without_rendering()
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == batch[:30]
    assert len({(mark.get_color(), mark.get_marker()) for mark in legend.legend_handles}) == 30
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_far_points_stand_at_the_edge_with_their_names(scale):
    x, y = np.random.default_rng(0).uniform(1, 2, size=(2, 100))
    y[:2] = 1000, 5000
    figure = panel()
    ax = figure.add_subplot(yscale=scale)
    scatter_by(ax, x, y, None, None)
    name_points(ax, x, y, range(100))
    hold_outliers_at_edge(ax)
    svg_of(figure)
    assert ax.get_ylim()[0] < y[2:].min() < y[2:].max() < ax.get_ylim()[1] < 2.2
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), [[x[0], ax.get_ylim()[1]], [x[1], ax.get_ylim()[1]]])
    assert len(each_point(figure)) == 100


def test_a_small_group_of_its_own_is_no_outlier():
    y = np.random.default_rng(0).normal(size=200) + 50 * (np.arange(200) < 10)
    ax = panel().add_subplot()
    ax.scatter(np.arange(200), y)
    hold_outliers_at_edge(ax)
    assert ax.get_ylim()[1] > y.max()
