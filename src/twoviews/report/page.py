"""One self-contained HTML page: a verdict, then sections of figures, tables and code. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from twoviews.core.progress import progress
from twoviews.report.hover import named_points


@dataclass
class Section:
    """A heading, a sentence on how to read what follows, and the things to read."""

    title: str
    text: str
    figures: Sequence[Figure] = ()
    table: Sequence[Sequence[object]] = ()  # the first row is the header
    code: Sequence[str] = field(default_factory=tuple)


def panel(width: float = 4.6, height: float = 3.6) -> Figure:
    """A figure outside pyplot's global state. The default size is legible on a phone and fits two abreast."""
    return Figure(figsize=(width, height), layout="constrained")


@progress("Drawing the report")
def render(title: str, verdict: str, reasons: Sequence[str], sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("twoviews.report", "."), autoescape=True)
    environment.filters |= {"png": _png, "points": named_points}
    return environment.get_template("page.html").render(
        title=title, verdict=verdict, reasons=reasons, sections=sections
    )


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.set_dpi(150)
    FigureCanvasAgg(figure).print_png(buffer)  # savefig would draw it twice
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
