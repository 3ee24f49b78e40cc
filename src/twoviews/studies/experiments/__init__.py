"""The deep experiments of Van Assel et al. (2025): for each, two study files and a module that reads the table."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.private import shareable_settings
from twoviews.core.progress import note
from twoviews.studies.experiments import public, published
from twoviews.studies.experiments.claims import RULE, UNTRAINED, Accuracies
from twoviews.studies.result import Result, Topic
from twoviews.studies.sweep import report
from twoviews.studies.sweep.cells import Cell
from twoviews.studies.sweep.study import Changes, Study, located, read_study
from twoviews.studies.sweep.table import means_frame
from twoviews.studies.sweep.work import stored_scores

_AXES = ("method", "corruption", "severity", "inject", "seed")
_WHERE = {
    "cifar-10-batches-bin": "Unpack CIFAR-10's binary version, from https://www.cs.toronto.edu/~kriz/cifar.html",
    "imagenet": "Put ImageNet-1k there, as train/CLASS/ and val/CLASS/, from https://image-net.org",
}


def study_file(name: str, scale: str) -> Path:
    return Path(__file__).with_name(f"{name}-{scale}.toml")


def read_experiment(name: str, scale: str, data: Path, changes: Changes) -> Study:
    """A shipped study, whose datasets are in the folder `data`."""
    study = read_study(study_file(name, scale), changes, base=data)
    for key, value in study.changes.items():
        if key not in _AXES and isinstance(value, tuple) and len(value) > 1:
            raise InputError(
                f"This report has no axis for {key}. Give one value, or run `twoviews sweep` on a copy of "
                f"{study_file(name, scale)}."
            )
    recipes: dict[str, dict[str, Any]] = {}
    for settings in (each for each in study.combinations if each.get("steps") != 0):
        recipe = {key: value for key, value in settings.items() if key not in _AXES}
        if recipes.setdefault(method := settings.get("method", ""), recipe) != recipe:
            raise InputError(
                f"That would train {method} with two sets of settings, and this report has no axis for them. Run "
                f"`twoviews sweep` on a copy of {study_file(name, scale)}."
            )
    dataset = study.combinations[0]["data"]
    if dataset in _WHERE and not Path(path := located({"data": dataset}, study.base)["data"]).exists():
        raise InputError(f"{path} is missing. {_WHERE[dataset]}, or name the folder that holds it with --data.")
    return study


def experiment_result(
    name: str,
    scale: str,
    results: pd.DataFrame,
    cells: Sequence[Cell],
    settings: dict[str, Any],
    photos: Path | None = None,
    device: str = "auto",
) -> Result:
    """With `photos`, the public encoders are probed on those."""
    experiment, means = importlib.import_module(f"{__name__}.{name}"), means_frame(results)
    views = results["views_seen"].fillna(-1)
    methods = results["method"].mask((views == 0) & (views.max() > 0), UNTRAINED)
    hits = [(stored_scores(cell) or {}).get("hits") for cell in cells]
    accuracies = Accuracies(results.assign(method=methods, hits=hits))
    listed, topics = experiment.claims(accuracies), report.failures(results)
    topics += experiment.topics(accuracies, cells) if accuracies.known else []
    tables, cautions = {"results": results, "means": means}, report.cautions(results, cells)
    if photos:
        try:
            probed = public.measure(photos, Path(settings["cells"]), device)
        except InputError as error:  # offline, the trained cells still deserve their report
            cautions.append(f"The public encoders were left out. {error}")
            note(cautions[-1])
        else:
            tables["public"] = probed.drop(columns=["inject", "accuracy_clean", "hits"])
            found = Accuracies(probed)
            listed, topics = listed + public.claims(found), topics + public.topics(found)
    tables["claims"] = claims = pd.DataFrame(listed)
    tally = ", ".join(f"{name} ({count})" for name, count in claims["verdict"].value_counts(sort=False).items())
    verdict = f"{experiment.QUESTION} Verdicts at this scale: {tally}."
    scales = [f"Ours: {_scale(scale, results, settings)}.", f"Published: {experiment.SCALE}. {published.SOURCE}"]
    if means["seeds"].max() == 1:
        scales.append("Every cell has one seed, so the errors are the test set's alone, and too small.")
    shown = report.means_text(means)
    topics.append(Topic("Every setting", report.MEANS, {}, [list(shown.columns), *shown.to_numpy().tolist()]))
    return Result(name, verdict, settings, claims, RULE, tables, topics, scales + cautions)


def _scale(scale: str, results: pd.DataFrame, settings: dict[str, Any]) -> str:
    words = [f"the {scale} scale"]
    if changes := shareable_settings(settings["changes"]):
        words[0] += " with " + ", ".join(f"{name} = {value}" for name, value in changes.items())
    if len(views := results["views_seen"].replace(0, pd.NA).dropna()):
        words += [Path(settings["data"][0]).name, " and ".join(settings["backbones"])]
        words.append(" to ".join(f"{count:,}" for count in sorted({views.min(), views.max()})) + " views a cell")
    return ", ".join(words)
