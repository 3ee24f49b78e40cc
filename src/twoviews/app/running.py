"""A job in a process of its own, so that the page answers meanwhile and the job can be stopped at any moment."""

import asyncio
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from twoviews.app.problem import Problem
from twoviews.app.request import Request
from twoviews.app.workspace import Workspace, request_file


class Running:
    def __init__(self, workspace: Workspace, request: Request) -> None:
        self.request, self.out = request, workspace.new_run(request.job)
        self.notes: list[str] = []
        self.problem: Problem | None = None
        self.cancelled = self.ended = False
        # -P keeps the working folder off Python's path, so that no file there is ever imported.
        command = [sys.executable, "-P", "-m", "twoviews.app.worker", str(self.out.relative_to(workspace.folder))]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=workspace.folder, stdin=pipe, stdout=pipe, text=True)

    async def follow(self, on_note: Callable[[], None]) -> None:
        """Until the job ends. If it wrote no run and was not cancelled, `problem` then says why."""
        assert self._process.stdout is not None
        await asyncio.to_thread(self._send_request)
        while line := await asyncio.to_thread(self._process.stdout.readline):
            event = json.loads(line) if line.startswith('{"') and line.endswith("}\n") else {}
            if "problem" in event:
                self.problem = Problem(**event["problem"])
            elif "note" in event:
                self.notes.append(event["note"])
                on_note()
        status = await asyncio.to_thread(self._process.wait)
        self._tidy()
        if not (self.finished or self.cancelled or self.problem):
            self.problem = Problem(f"The job was stopped with status {status}. It may have run out of memory.")
        self.ended = True

    @property
    def finished(self) -> bool:
        """Whether the whole run is on the disk. The request is written last."""
        return request_file(self.out).is_file()

    def cancel(self) -> None:
        self.cancelled = True
        self._process.kill()
        self._process.wait()
        self._tidy()

    def _send_request(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:  # it may have been cancelled already
            json.dump(asdict(self.request), pipe)

    def _tidy(self) -> None:
        """The folder was made for this job alone."""
        if not self.finished:
            shutil.rmtree(self.out, ignore_errors=True)
