"""An option is declared once, in a dataclass. A job spells it out again for editors, and both must agree."""

import dataclasses
import inspect
import pkgutil
import typing

import pytest
import typer.main

import twoviews as tv
from twoviews.cli import app

# Each job, the dataclass of its options, and the keywords that it has besides.
JOBS = [
    ("fit", "jobs.options:FitOptions", "overwrite k layer"),
    ("correct", "jobs.correct_options:CorrectOptions", "overwrite layer"),
    ("compare", "jobs.compare_options:CompareOptions", "overwrite layer"),
    ("calibrate", "jobs.calibrate_options:CalibrateOptions", "overwrite layer"),
    ("read", "dataset.options:InspectOptions", "layer"),
    ("sweep", "studies.options:TrainingOptions", "overwrite"),
    ("reproduce", "studies.options:ReproduceOptions", "overwrite"),
]
# Inherited with a group of options, and of no use to the job.
REFUSED = {"correct": ["label"], "compare": ["label"], "calibrate": ["label"]}


def keywords(job):
    """With their defaults."""
    parameters = inspect.signature(getattr(tv, job)).parameters.values()
    assert [each.name for each in parameters if each.kind is each.VAR_KEYWORD] == []
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def flags_of(command):
    options = [each for each in typer.main.get_command(app).commands[command].params if each.name != "json"]
    return {each.name for each in options if each.param_type_name == "option"} - {"out"}


@pytest.mark.parametrize(("job", "options", "besides"), JOBS, ids=[job for job, *_ in JOBS])
def test_a_job_has_exactly_its_options_with_their_defaults(job, options, besides):
    declared = {each.name: each.default for each in dataclasses.fields(pkgutil.resolve_name(f"twoviews.{options}"))}
    declared = {name: default for name, default in declared.items() if name not in REFUSED.get(job, ())}
    taken = keywords(job)
    assert set(besides.split()) <= taken.keys()
    assert {name: default for name, default in taken.items() if name not in besides.split()} == declared
    assert inspect.signature(getattr(tv, job)).return_annotation not in (inspect.Signature.empty, typing.Any)


def test_train_and_advise_have_exactly_the_settings_of_training_and_their_own_options():
    pytest.importorskip("torch")
    from twoviews.advice.diagnosis import try_candidates
    from twoviews.deep.training.config import Config

    settings = {each.name for each in dataclasses.fields(Config)}
    of_train, of_advise = keywords("train"), keywords("advise")
    assert of_train.keys() == settings | (flags_of("train") - {"assignments"}) | {"set"}
    of_trials = inspect.signature(try_candidates).parameters.keys() - {"images", "progress", "note", "settings"}
    assert of_advise.keys() == (settings - {"inject", "epochs"}) | of_trials | {"assignments", "overwrite"}
    # None leaves a setting to the preset.
    assert {taken.get(name) for taken in (of_train, of_advise) for name in settings} == {None}


def test_corrupt_has_exactly_the_options_of_its_command():
    pytest.importorskip("torch")
    assert keywords("corrupt").keys() == flags_of("corrupt")
