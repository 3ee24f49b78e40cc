"""The demo's folder: simulated files for every job, the report of one fit, and the commands to try next."""

import shlex
from pathlib import Path

from PIL import Image

from twoviews import simulate
from twoviews.core.errors import InputError, listing
from twoviews.core.files import sha256_of
from twoviews.core.folder import RunFolder
from twoviews.core.progress import note
from twoviews.core.summary import REPORT, describe_run
from twoviews.jobs.fit import fit
from twoviews.jobs.results import ResultsRun

COMMANDS = [
    "twoviews fit {}/spectra.csv --replicates sample --label protein --ignore instrument --out run",
    "twoviews embed run {}/new_spectra.csv --out embedded.csv",
    "twoviews correct {}/assay.csv --batch-key batch --order order --qc kind=qc --protect group --out corrected",
    "twoviews calibrate {}/spectra.csv --target protein --replicates sample --batch-key instrument --out calibration",
    "twoviews predict calibration {}/new_spectra.csv --out predicted.csv",
    "twoviews train {}/images --steps 20 --out encoder",
]


def write_examples(path: Path, overwrite: bool = False) -> ResultsRun:
    """An earlier demo is written again without `overwrite`, unless somebody has changed one of its files."""
    with RunFolder(path, "demo", overwrite=overwrite, resume=True, names=[REPORT], flag="--folder") as folder:
        earlier = folder.summary.get("sha256", {})
        changed = [name for name in sorted(folder.files & earlier.keys()) if sha256_of(path / name) != earlier[name]]
        if changed and not overwrite:
            raise InputError(
                f"{path} holds your changes to {listing(changed)}. Choose another --folder, or add --overwrite."
            )
        _simulate(folder.new)
        staged = sorted(file for file in folder.new.rglob("*") if file.is_file())
        digests = {file.relative_to(folder.new).as_posix(): sha256_of(file) for file in staged}
        commands = [line.format(shlex.quote(path.as_posix())) for line in COMMANDS]
        folder.finish(describe_run("demo", {"commands": commands, "sha256": digests}))

        # The files are in place first, so that the report names them as the reader will.
        note(f"Fitting {path / 'spectra.csv'}.")
        run = fit(path / "spectra.csv", replicates="sample", label="protein", ignore="instrument")
        (folder.new / REPORT).write_text(run.report(), encoding="utf-8")
        summary = folder.summary | {"sha256": digests | {REPORT: sha256_of(folder.new / REPORT)}}
        return ResultsRun(folder.finish(summary, keep=digests), path)


def _simulate(folder: Path) -> None:
    simulate.spectra().to_csv(folder / "spectra.csv", index=False)
    simulate.spectra(10, seed=1).to_csv(folder / "new_spectra.csv", index=False)
    simulate.assay().to_csv(folder / "assay.csv", index=False)
    for number, (pixels, label) in enumerate(zip(*simulate.images(), strict=True)):
        (folder / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / "images" / label / f"{number:03}.png")
