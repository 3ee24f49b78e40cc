"""A figure as SVG: its text can be edited, its lines scale, and only crowds of points are pixels."""

import base64
import io
import re
import warnings

import matplotlib
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

MOST_VECTOR_POINTS = 500  # in one panel. More would make the file slow to write, to open and to edit
_DPI = 300  # of those pixels, as journals ask
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "twoviews"}  # the salt makes the same figure the same file
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def svg_of(figure: Figure) -> str:
    for ax in figure.axes:
        if sum(np.shape(points.get_offsets())[0] for points in ax.collections) > MOST_VECTOR_POINTS:
            for points in ax.collections:
                points.set_rasterized(True)
    text = io.StringIO()
    figure.set_dpi(_DPI)
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        FigureCanvasSVG(figure).print_svg(text, metadata={"Date": None})  # savefig would draw it twice
    return _NOT_IN_XML.sub("", text.getvalue())


def data_address(figure: Figure) -> str:
    """For the `src` of an image, where an SVG can neither run a script nor load anything."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg_of(figure).encode()).decode()
