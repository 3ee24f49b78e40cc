"""All that the page shows, and all that can be done in it.

The server has one desk, so a reload or a second tab finds everything as it was. Whatever takes time happens in a
thread or a process, and calls `on_change` when there is something new to show.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from twoviews import simulate
from twoviews.app.draft import SHEET, TABLE, UNUSED, Draft
from twoviews.app.jobs import JOBS
from twoviews.app.problem import Problem
from twoviews.app.reading import read
from twoviews.app.request import Request
from twoviews.app.result import PLOTS, Result
from twoviews.app.running import Running
from twoviews.app.workspace import Workspace
from twoviews.core.errors import InputError
from twoviews.dataset.suggestion import suggested_job, suggested_options, suggested_sheet

PREPARE, RUNNING, RESULT = "prepare", "running", "result"  # the screens
# The tables of `twoviews demo`, and a job for each.
EXAMPLES: dict[str, tuple[Callable[[], Any], str]] = {
    "assay.csv": (simulate.assay, "correct"),
    "spectra.csv": (simulate.spectra, "calibrate"),
    "new_spectra.csv": (partial(simulate.spectra, 10, seed=1), "predict"),
}
Value = TypeVar("Value")


class Desk:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.entries = workspace, workspace.entries()
        self.screen = PREPARE
        self.draft = Draft()
        self.running: Running | None = None  # it stays after a failure, until the user has seen why
        self.result: Result | None = None
        self.on_change: Callable[[], None] = lambda: None
        self._thread = ThreadPoolExecutor(1)  # one, since warnings' filters and matplotlib's settings are global
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def act(self, action: str, key: str = "", value: Any = None) -> None:
        """Call the method `on_ACTION`. A control has a `key` that says which it is, and a `value`."""
        try:
            getattr(self, f"on_{action}")(key, value)
        except Exception as error:  # Shiny would end the session
            self.screen, self.draft.problem = PREPARE, Problem.of(error)
        self.on_change()

    def runs_of(self, job: str | None) -> list[tuple[str, str]]:
        """The path and the name of each, the newest first."""
        return [(entry.path, f"{entry.name}: {entry.about}") for entry in self.entries if entry.job == job]

    @property
    def is_busy(self) -> bool:
        return self.running is not None and not self.running.ended

    @property
    def is_exploring(self) -> bool:
        result = self.result
        return self.screen == RESULT and result is not None and result.tab == "explore" and bool(result.exploration)

    def close(self) -> None:
        self.on_cancel("", None)
        self._thread.shutdown(wait=False, cancel_futures=True)

    # Preparing a job

    def on_new(self, key: str, value: Any) -> None:
        self.screen, self.draft, self.entries = PREPARE, Draft(), self.workspace.entries()

    def on_upload(self, use: str, paths: list[str]) -> None:
        """New tables start a new draft. A sheet joins the tables that are there."""
        paths = [path for path in paths if self.workspace.holds(path)]
        if use == SHEET:
            self.draft.use_file(paths[0], SHEET)
        else:
            sheet = {path: SHEET for path, use in self.draft.files.items() if use == SHEET}
            waiting = {} if self.draft.reading else sheet  # it came first, or with a table that could not be read
            job = self.draft.job if self.draft.job == "predict" and not self.draft.files else None
            self.draft = Draft(waiting | dict.fromkeys(paths, TABLE), job, calibration=self.draft.calibration)
        self.screen = PREPARE
        self._read(find_sheet=SHEET not in self.draft.files.values())

    def on_example(self, name: str, value: Any) -> None:
        make, job = EXAMPLES[name]
        with self.workspace.arrival() as arrived:
            make().to_csv(arrived, index=False)
            self.draft = Draft({self.workspace.keep(arrived, name): TABLE}, job)
        self._read()

    def on_file(self, path: str, use: str) -> None:
        if path in self.draft.files and use in (TABLE, SHEET, UNUSED):
            self.draft.use_file(path, use)
            self._read()

    def on_job(self, key: str, job: str) -> None:
        if job in JOBS:
            self.draft.job, self.draft.planned = job, None
            self._suggest(self.draft)
            self._read()

    def on_calibration(self, key: str, path: str) -> None:
        self.draft.calibration = path

    def on_role(self, column: str, role: str) -> None:
        self.draft.give_role(column, role)
        self._read()

    def on_setting(self, name: str, text: str) -> None:
        self.draft.choose(name, self.draft.settings[name].parsed(text))
        self._read()

    def on_all_settings(self, key: str, value: Any) -> None:
        self.draft.all_settings = not self.draft.all_settings

    def on_answer(self, answer: str, value: Any) -> None:
        if self.draft.problem and answer in self.draft.problem.answers:
            self.draft.answer(self.draft.problem.answers[answer])
            self._read()

    def _read(self, find_sheet: bool = False, problem: Problem | None = None) -> None:
        """Read the draft's files as it now stands. `problem` is what the job found, which a reading may not."""
        draft = self.draft
        draft.problem, draft.is_being_read = problem, bool(draft.tables)
        self._begin("reading", self._reading(draft, find_sheet))

    async def _reading(self, draft: Draft, find_sheet: bool) -> None:
        folder, plain = self.workspace.folder, None
        try:
            if find_sheet and (sheet := await self._wait(suggested_sheet, [folder / each for each in draft.tables])):
                draft.use_file(sheet.relative_to(folder).as_posix(), SHEET)
            if draft.tables:
                plain = await self._wait(read, folder, draft.tables, draft.options)
                if plain is not draft.plain:
                    draft.plain, draft.planned = plain, None
                    self._suggest(draft)
                    self.on_change()
                if not draft.what_is_lacking():
                    draft.planned = await self._wait(read, folder, draft.tables, draft.options, draft.job)
        except Exception as error:
            draft.problem, draft.planned = Problem.of(error), None
        if plain is None:
            draft.plain = draft.planned = None
        draft.is_being_read = False
        self.on_change()

    def _suggest(self, draft: Draft) -> None:
        if draft.plain:
            draft.job = draft.job or suggested_job(draft.plain.dataset)
            draft.suggested = suggested_options(draft.plain.dataset, draft.job)
        draft.calibration = draft.calibration or next((path for path, _ in self.runs_of("calibrate")), None)

    # Running it

    def on_start(self, key: str, value: Any) -> None:
        if self.draft.plain and not self.draft.what_is_lacking():
            self._start(self.draft.request())

    def on_cancel(self, key: str, value: Any) -> None:
        if self.running and self.is_busy:
            self.running.cancel()

    def on_watch(self, key: str, value: Any) -> None:
        """Show the job that is running, or why it failed."""
        if self.is_busy:
            self.screen = RUNNING
        elif ended := self.running:
            self.running = None
            self._edit(ended.request, ended.problem)

    def _start(self, request: Request) -> None:
        if not self.is_busy:
            self.running, self.screen = Running(self.workspace, request), RUNNING
            self._begin("job", self._following(self.running))

    async def _following(self, running: Running) -> None:
        await running.follow(self.on_change)
        self.entries = self.workspace.entries()
        if running.finished:
            self.running = None
        if self.screen == RUNNING:
            self.act("open" if running.finished else "watch", running.out.name)
        self.on_change()

    def _edit(self, request: Request, problem: Problem | None = None) -> None:
        if self.draft.job is None or self.draft.request() != replace(request, warnings=[]):
            self.draft = Draft.of(request)
        self.screen = PREPARE
        self._read(problem=problem)

    # Its result

    def on_open(self, name: str, value: Any) -> None:
        self.entries = self.workspace.entries()
        entry = next((entry for entry in self.entries if entry.name == name), None)
        if entry is None:
            raise InputError(f"The run {name} is no longer in {self.workspace.folder}.")
        self.result, self.screen = Result.of(self.workspace, entry), RESULT
        if entry.request:
            self._begin("opening", self._opening(self.result))

    def on_tab(self, tab: str, value: Any) -> None:
        if self.result and tab in self.result.tabs:
            self.result.tab = tab

    def on_pick(self, what: str, name: str) -> None:
        result = self.result
        if result and result.exploration and result.exploration.has(what, name):
            result.picked[what] = name
            for plot in sorted(PLOTS, key=lambda plot: plot != what):  # the one that the user waits for comes first
                self._begin(plot, self._drawing(result, plot))

    def on_edit(self, key: str, value: Any) -> None:
        if self.result and self.result.entry.request:
            self._edit(self.result.entry.request)

    def on_exclude(self, key: str, value: Any) -> None:
        """Run the job again, without the sample that is picked."""
        result = self.result
        if result and result.exploration and (request := result.entry.request):
            condition, _ = result.exploration.exclusion(result.picked["sample"])
            exclude = ",".join(filter(None, [request.options.get("exclude"), condition]))
            self._start(replace(request, options=request.options | {"exclude": exclude}, warnings=[]))

    def on_apply(self, key: str, value: Any) -> None:
        """Predict by the calibration that is open."""
        if self.result:
            self.screen, self.draft = PREPARE, Draft(job="predict", calibration=self.result.entry.path)

    async def _opening(self, result: Result) -> None:
        try:
            await self._wait(result.open_data, self.workspace.folder)
        except Exception as error:
            result.problem = Problem.of(error)
        self.on_change()
        for plot in PLOTS:
            await self._drawing(result, plot)

    async def _drawing(self, result: Result, plot: str) -> None:
        try:
            await self._wait(result.draw, plot)
        except Exception as error:
            result.problem = Problem.of(error)
        self.on_change()

    # Work in the background

    def _begin(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """It takes the place of any unfinished work of this name."""
        if name in self._tasks:
            self._tasks[name].cancel()
        self._tasks[name] = asyncio.create_task(work)

    async def _wait(self, function: Callable[..., Value], *arguments: Any) -> Value:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
