"""One self-contained HTML page: a verdict, then sections of figures, tables and code. All text is escaped."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2
from matplotlib.figure import Figure

from twoviews.core.figures import figure_name
from twoviews.core.findings import CAUTION, HARM, Findings
from twoviews.core.progress import progress
from twoviews.report.hover import named_points
from twoviews.report.script import sorting_script
from twoviews.report.svg import data_address

_CHECKS = "Further findings"
STATUS_WORDS = {CAUTION: "Caution", HARM: "Do not rely on this result"}


@dataclass
class Section:
    """A heading, a sentence on how to read what follows, and the things to read."""

    title: str
    text: str
    figures: Sequence[Figure] = ()
    table: Sequence[Sequence[object]] = ()  # the first row is the header
    code: Sequence[str] = field(default_factory=tuple)
    sortable: bool = False  # the table, by a click on a heading


def panel(width: float = 4.6, height: float = 3.6) -> Figure:
    """A figure outside pyplot's global state. The default size is legible on a phone and fits two abreast."""
    return Figure(figsize=(width, height), layout="constrained")


@progress("Drawing the report")
def render(title: str, findings: Findings, sections: Sequence[Section]) -> str:
    """A check for which the head has no room stands in the section that it names, or else in one of their own."""
    titles = [section.title for section in sections]
    checks = defaultdict(list)
    for check in findings.rest:
        checks[check.section if check.section in titles else _CHECKS].append(check)
    if _CHECKS in checks:
        before_the_last = max(len(sections) - 1, 0)
        sections = [*sections[:before_the_last], Section(_CHECKS, ""), *sections[before_the_last:]]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("twoviews.report", "."), autoescape=True)
    numbers = itertools.count(1)
    environment.filters |= {"svg": data_address, "points": named_points}
    environment.filters["file"] = lambda title: figure_name(next(numbers), title)
    page = environment.get_template("page.html")
    page.globals["script"] = sorting_script() if any(section.sortable for section in sections) else None
    return page.render(title=title, findings=findings, sections=sections, checks=checks, words=STATUS_WORDS)
