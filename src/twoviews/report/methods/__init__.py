"""The methods paragraph of a table's run, for a paper. It is written from the summary alone.

It says what the job did with this table, so a change to a job's method is also a change to its paragraph.
"""

from typing import Any

from twoviews.report.methods import calibration, correction, embedding
from twoviews.report.methods.words import references_in

_SENTENCES = {
    "table": embedding.sentences,
    "correction": correction.sentences,
    "comparison": correction.comparison_sentences,
    "calibration": calibration.sentences,
}
KINDS_WITH_METHODS = tuple(_SENTENCES)


def methods_of(summary: dict[str, Any]) -> str:
    """The paragraph, then the command with every setting that is not a default, and then the references."""
    opening = f"The data were analysed with twoviews {summary['versions']['twoviews']}."
    paragraph = " ".join(filter(None, [opening, *_SENTENCES[summary["kind"]](summary)]))
    settings = "Settings, with the defaults for all others: " + summary["command"].splitlines()[-1]
    return "\n\n".join([paragraph, settings, *references_in(paragraph)]) + "\n"
