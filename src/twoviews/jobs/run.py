"""What every job gives back."""

import html
import inspect
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.files import is_within, output_file, refuse_existing, write_text
from twoviews.core.folder import RunFolder, files_of
from twoviews.core.options import flag
from twoviews.core.storage import read_header
from twoviews.core.summary import METHODS, REPORT, SUMMARY, read_summary
from twoviews.report.methods import KINDS_WITH_METHODS, methods_of


class Run:
    """A job's result, in memory or in a folder. Each kind of run fills in what it can do.

    >>> import twoviews as tv
    >>> run = tv.fit(tv.simulate.spectra(), replicates="sample", features="1100:2500", k=3)
    >>> run.summary["kind"], run.summary["method"]
    ('table', 'joint-embedding')
    >>> run.save("wheat")
    >>> tv.load("wheat").summary["files"][:2]
    ['embedding.csv', 'figures/01-the-embedding.svg']
    """

    summary: dict[str, Any]
    folder: Path | None = None  # where it is stored, if it is
    _page: Callable[[], str] | None = None  # draws the report of a run that is only in memory

    def __init__(self, summary: dict[str, Any], folder: Path | None = None) -> None:
        self.summary, self.folder = summary, folder and folder.resolve()

    def transform(self, X: Any, /) -> Any:
        """Apply what the run has learned to new data."""
        raise self._no_model()

    def embed(self, X: Any, /, *_: Any, **given: Any) -> Any:
        """The frame that `twoviews embed` writes."""
        raise self._no_model()

    def evaluate(self, X: Any, /, *_: Any, **given: Any) -> dict[str, Any]:
        """Scores on new data, as `twoviews evaluate --json` prints them."""
        raise self._no_model()

    def report(self) -> str:
        """The HTML of report.html."""
        if self._page:
            return self._page()
        return (self._stored() / REPORT).read_text(encoding="utf-8")

    def methods(self) -> str:
        """The text of methods.txt: a table job's paragraph for a paper, with its settings, version and references."""
        if self._page and self.summary["kind"] in KINDS_WITH_METHODS:
            return methods_of(self.summary)
        if not (self._stored() / METHODS).is_file():
            raise InputError(f"This run has no {METHODS}. Only those of tables have one, and older ones do not.")
        return (self._stored() / METHODS).read_text(encoding="utf-8")

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the whole run as a folder, or its model alone if `path` ends in .safetensors. `load` opens either.

        A model replaces an earlier model. Anything else is replaced only with `overwrite`.
        """
        path = Path(path)
        if self._is_model_file(path):
            refuse_existing(path, overwrite or _empty_or_ours(path))
            return self._save_model(path)
        if not (self.folder and path.resolve() == self._stored()):
            with RunFolder(path, self.summary["kind"], overwrite=overwrite) as folder:
                self._store(folder)

    def call(self, method: str, data: Any, given: dict[str, Any]) -> Any:
        """For a command that serves runs of several kinds: an option that this kind's method lacks is refused."""
        given = {name: value for name, value in given.items() if value is not None}
        known = inspect.signature(getattr(self, method)).parameters
        for name in given.keys() - known.keys() if "given" not in known else ():
            raise InputError(f"{flag(name)} does not apply to a run of kind {self.summary.get('kind')!r}.")
        if isinstance(data, list) and self.summary.get("kind") in ("deep", "frozen"):
            raise InputError(f"This run reads one folder or file, and {len(data):,} are given. Give their folder.")
        return getattr(self, method)(data, **given)

    def _store(self, folder: RunFolder) -> None:
        self._write(folder.new)
        if self._page and self.summary["kind"] in KINDS_WITH_METHODS:
            write_text(folder.new / METHODS, self.methods())
        self.summary, self.folder = folder.finish(self.summary), folder.path.resolve()

    def _write(self, folder: Path) -> None:
        """Write all but the summary. A run that is only in memory overrides this; a stored one is copied."""
        source = self._stored()
        for name in files_of(source, self.summary) - {SUMMARY}:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)

    def _is_model_file(self, path: Path) -> bool:
        return path.suffix == ".safetensors"

    def _save_model(self, path: Path) -> None:
        raise self._no_model()

    def _stored(self) -> Path:
        if self.folder is None:
            raise InputError("This is a model alone, without the report and the results of its run.")
        if read_summary(self.folder) != self.summary:
            raise InputError(f"{self.folder} now holds another run, so this one's report and results are gone.")
        return self.folder

    def _no_model(self) -> InputError:
        kind = self.summary["kind"]
        return InputError(f"{self.folder} holds results of kind {kind!r}, and no model for that. Open its {REPORT}.")

    def _about(self) -> str:
        return str(self.summary.get("method", self.summary["kind"]))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._about()}{f', in {self.folder}' if self.folder else ''}>"

    def _repr_html_(self) -> str | None:
        """The report, in a frame that keeps its styles and scripts from the notebook's."""
        try:
            page = html.escape(self.report())
        except (InputError, FileNotFoundError):
            return None
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'


def claim_output(out: Path, run: Run, inputs: list[Any], overwrite: bool) -> AbstractContextManager[None]:
    """Claim the file to which a stored run is applied. It may be none of the run's files, nor of the `inputs`."""
    own = [run.folder / name for name in files_of(run.folder, run.summary)] if run.folder else []
    if out.is_file() and any(is_within(out, path) for path in own):
        raise InputError(f"{out} is part of the run. Choose another --out.")
    return output_file(out, inputs, overwrite)


def _empty_or_ours(path: Path) -> bool:
    with suppress(InputError, OSError):
        return path.stat().st_size == 0 or bool(read_header(path))
    return False
