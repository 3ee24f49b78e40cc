"""The process that runs one job. It reads the request from standard input, and says how it goes in lines of JSON."""

import json
import logging
import os
import sys
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from twoviews.app.problem import Problem
from twoviews.app.request import Request
from twoviews.app.workspace import request_file
from twoviews.core.errors import ON_COMMAND_LINE, DataWarning
from twoviews.core.progress import LOG


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(note=record.getMessage())


def _say(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def main(out: Path) -> None:
    request = Request(**json.load(sys.stdin))
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115  (on a terminal, progress would be bars and not notes)
    ON_COMMAND_LINE.set(True)
    LOG.addHandler(_Notes())
    LOG.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", DataWarning)
            request.run(out)
        said = [str(each.message) for each in caught if each.category is DataWarning]
        replace(request, warnings=list(dict.fromkeys(said))).save(request_file(out))
    except Exception as error:
        sys.stderr = sys.__stderr__
        _say(problem=asdict(Problem.of(error)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
