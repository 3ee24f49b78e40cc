"""What the menu of a setting offers."""

import re

from twoviews.app.desk import Desk
from twoviews.app.jobs import Setting

_MOST_OFFERED = 1000  # features, in the menu of a setting that names a column


def choices_of(desk: Desk, setting: Setting) -> list[tuple[str, str]] | None:
    """The values that a setting can take, with their names in the page. None if it takes any text."""
    reading, current = desk.draft.reading, desk.draft.text_of(setting.name)
    if setting.kind is bool:
        return (
            [("", "Automatic"), ("yes", "Yes"), ("no", "No")] if setting.is_optional else [("", "No"), ("yes", "Yes")]
        )
    if setting.metavar == "RUN":
        return [("", "None"), *desk.runs_of(desk.draft.job)]
    if re.fullmatch(r"[a-z-]+(\|[a-z-]+)+", setting.metavar):
        values = setting.metavar.split("|")
    elif reading and setting.is_role:
        features = [] if reading.dataset.plan.spectrum else reading.dataset.features[:_MOST_OFFERED]
        values = [*reading.first_rows, *features]
    elif reading and setting.metavar == "COL=VALUE" and setting.name != "exclude":
        values = reading.conditions
    elif reading and setting.name == "reference":
        group = f"{desk.draft.text_of('group')}="
        values = [each.removeprefix(group) for each in reading.conditions if each.startswith(group)]
    else:
        return None
    unset = "None" if setting.metavar.startswith("COL") else "Automatic"
    return [("", unset), *((value, value) for value in dict.fromkeys([*values, current]) if value)]
