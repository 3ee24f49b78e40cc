"""The Shiny app. Each panel is a template over the desk, and each control sends one action back to it.

Users' names for columns cannot be the ids of Shiny's inputs, so all controls share one input.
"""

import asyncio
import contextvars
import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from shiny import App, Inputs, Outputs, Session, reactive, render, ui

from twoviews.app.choices import choices_of
from twoviews.app.desk import Desk
from twoviews.app.guard import MOST_BYTES, TOO_LARGE
from twoviews.app.jobs import FLAG, JOBS, label_of
from twoviews.app.problem import Problem
from twoviews.report.page import STATUS_WORDS

PANELS = ["files", "doubts", "job", "table", "settings", "start", "running", "result"]
# Each has one panel for its controls and one for its plot, so that a new plot does not close an open menu.
VIEWS = ["overview", "feature", "sample"]
_STATIC = Path(__file__).parent / "static"


def page_of(desk: Desk) -> App:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("twoviews.app"), autoescape=True, trim_blocks=True)
    templates.filters["plainly"] = _plainly
    templates.globals |= {"jobs": JOBS, "label_of": label_of, "choices_of": choices_of, "status_words": STATUS_WORDS}
    changes, refreshing = reactive.value(object()), set()

    async def refresh() -> None:
        async with reactive.lock():
            changes.set(object())
            await reactive.flush()

    def on_change() -> None:
        task = asyncio.create_task(refresh(), context=contextvars.Context())  # for every tab, not the one that acted
        refreshing.add(task)
        task.add_done_callback(refreshing.discard)

    def drawn(name: str) -> str:
        try:
            return templates.get_template(f"{name}.html").render(desk=desk, draft=desk.draft, result=desk.result)
        except Exception as error:  # the desk outlasts a reload, so one panel must not take the page down
            return Markup('<p class="box harm" role="alert" data-fault>{}</p>').format(Problem.of(error).message)

    def add_panel(name: str, output: Outputs) -> None:
        """It is sent again only if it has changed, so that a control which is in use stays as it is."""
        shown = reactive.value("")

        @reactive.effect
        def update() -> None:
            changes()
            html = drawn(name)
            with reactive.isolate():
                if html != shown():
                    shown.set(html)

        @output(id=name, suspend_when_hidden=False)
        @render.ui
        def panel() -> ui.HTML:
            return ui.HTML(shown())

    def server(input: Inputs, output: Outputs, session: Session) -> None:
        for name in ["history", *PANELS, *(f"{view}_{part}" for view in VIEWS for part in ("controls", "plot"))]:
            add_panel(name, output)

        @reactive.effect
        @reactive.event(input.action)
        def act() -> None:
            desk.act(**input.action())

    desk.on_change = on_change
    return App(_layout(), server, static_assets={"/static": _STATIC})


def _layout() -> ui.Tag:
    head = ui.tags.head(
        ui.tags.title("twoviews"),
        ui.tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
        ui.tags.link(rel="icon", href="data:,"),
        ui.tags.link(rel="stylesheet", href="static/app.css"),
        ui.tags.script(src="static/app.js", defer=""),
    )
    notice = ui.tags.p(id="notice", role="status", data_most_bytes=MOST_BYTES, data_too_large=TOO_LARGE)
    views = [ui.tags.section(ui.output_ui(f"{view}_controls"), ui.output_ui(f"{view}_plot"), id=view) for view in VIEWS]
    main = ui.tags.main(notice, *map(ui.output_ui, PANELS), *views)
    return ui.tags.html(head, ui.tags.body(main, ui.output_ui("history", container=ui.tags.nav)), lang="en")


def _plainly(message: str) -> Markup:
    """A job's message, with the page's names for its options in place of flags. A whole command stays as it is."""

    def named(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return f"<i>{label_of(name[3:])}: no</i>" if name.startswith("no_") else f"<i>{label_of(name)}</i>"

    parts = re.split(r"`([^`]*)`", str(escape(message)))  # text and commands in turn
    shown = [f"<code>{part}</code>" if place % 2 else FLAG.sub(named, part) for place, part in enumerate(parts)]
    return Markup("".join(shown))
