"""Advice among frozen encoders and training. A tiny seeded random network stands in for the public ones."""

import shlex

import numpy as np
import pandas as pd
import pytest
import timm

import twoviews as tv
from twoviews.advice import diagnose_images, encoders, load_advice, scores
from twoviews.advice.trials import Trial
from twoviews.deep.training import session
from twoviews.report.advice import advice_report

SMALL = {"backbone": "small-cnn", "batch_size": 4, "precision": "float32", "device": "cpu"}
QUICK = {"encoders": "resnet18", "method": "simclr", "noise": "none", "steps": 1, **SMALL}


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """The names that can be downloaded. Each test runs in a folder of its own."""
    served, create = {"resnet18"}, timm.create_model

    def create_model(name, pretrained, **arguments):
        if name not in served:
            raise OSError("no route")
        return create("test_resnet", **arguments)

    monkeypatch.setattr(timm, "create_model", create_model)
    monkeypatch.chdir(tmp_path)
    return served


def stripes(count=64, channels=3, **columns):
    """Images of two classes, in stripes.npz, with a sheet of these columns."""
    rng, kind = np.random.default_rng(0), np.arange(count) % 2
    waves = np.sin(1.3 * np.indices((12, 12))[kind] + rng.uniform(0, 6, (count, 1, 1)))[:, None]
    pixels = 128 + waves * rng.uniform(30, 90, (count, channels, 1, 1)) + rng.normal(0, 9, (count, channels, 12, 12))
    np.savez("stripes.npz", x=pixels.clip(0, 255).astype(np.uint8), y=kind)
    pd.DataFrame({"image": range(count), **columns}).to_csv("sheet.csv", index=False)
    return "stripes.npz"


def test_each_command_gives_the_features_that_were_scored(cli, monkeypatch):
    source = stripes(96, well=np.arange(96) % 48, day=np.arange(96) // 2 % 3)
    scored, coordinates = {}, scores.coordinates

    def spy(sample, labelled, fewest):
        scored[len(scored)] = labelled
        return coordinates(sample, labelled, fewest)

    monkeypatch.setattr(scores, "coordinates", spy)
    monkeypatch.setattr(encoders, "MOST", 40)
    monkeypatch.setattr(session, "LEAST_ITEMS", 16)
    flags = ["--metadata", "sheet.csv", "--replicates", "well", "--batch-key", "day", "--noise", "fog:2", "--seed", 3]
    flags += ["--encoders", "resnet18", "--method", "autoencoder", "--steps", 4, "--set", "readout=true"]
    monkeypatch.setattr("twoviews.advice.trials.sample_size", lambda *_, **__: 96)
    monkeypatch.setattr("twoviews.jobs.train.sample_size", lambda *_, **__: 96)
    result = cli("diagnose", source, "--images", *flags, "--backbone", "small-cnn", "--batch-size", 4)
    assert result.status == 0, result.err
    advice = load_advice("advice")
    assert (advice.compared_by, advice.labels, advice.method) == ("across_batches", 40, "autoencoder")
    assert advice.command == advice.comparison[0]["command"]
    assert "resnet18 hardened by fog:2 and the replicates and the batches" in result.out

    matched = []
    for row in advice.comparison:
        assert ("--limit 40" in row["command"]) == bool(row["backbone"])
        result = cli(*shlex.split(row["command"])[1:], "--overwrite", "--out", row["method"] or "frozen")
        assert result.status == 0, result.err
        features = tv.load(row["method"] or "frozen").transform(source)
        for number, labelled in scored.items():
            if labelled.shape[1] == features.shape[1]:
                apart = np.abs(labelled[:, None] - features).max(2)
                if apart.min(1).max() < 2e-3 * np.abs(features).max():
                    matched.append(number)
                    assert len(set(apart.argmin(1) % 48)) == 40  # no two labelled images are replicates
    assert sorted(matched) == [0, 1, 2, 3, 4]


def test_the_side_that_knows_the_classes_wins_and_method_still_names_the_best_training(monkeypatch):
    source, noise = stripes(), np.random.default_rng(1).normal(size=(2, 64, 16))
    with monkeypatch.context() as patch:
        patch.setattr("twoviews.advice.trials.Trials.finish", lambda *_: noise)
        advice = diagnose_images(source, **QUICK)
    assert (advice.backbone, advice.method, advice.command.split()[1]) == ("resnet18", "simclr", "fit")
    assert advice.ranking[0]["score"] == advice.trials[0]["scores"][advice.ranked_by]
    assert "clearly behind after 1 steps. That under-rates a long run" in str(advice)
    monkeypatch.setattr(encoders.Encoders, "embeddings", lambda _, candidates, *__: [(candidates[0], *noise)])
    advice = diagnose_images(source, **QUICK)
    assert (advice.backbone, advice.command.split()[1], advice.command[-9:]) == (None, "train", "--steps 1")


def test_what_cannot_be_tried_is_named_and_the_rest_goes_on(hub, monkeypatch):
    advice = diagnose_images(stripes(), **QUICK | {"encoders": "dinov2-small,resnet18"})
    assert {row["backbone"] for row in advice.comparison} == {"resnet18", None}
    assert advice.left_out[0].startswith("dinov2-small was left out")
    advice = diagnose_images(stripes(), corruption="fog:1", **QUICK)
    assert (advice.backbone, advice.method, "corruption" in str(advice)) == (None, "simclr", True)
    assert diagnose_images(stripes(channels=5), quick=True, encoders="resnet18").backbone == "resnet18"

    monkeypatch.setattr("twoviews.advice.trials.Trials.timings", lambda *_: (10.0, 1.0))
    monkeypatch.setattr(Trial, "train_until", lambda trial, step, _: setattr(trial, "done", step))
    advice = diagnose_images(stripes(), minutes=50, noise="fog:1", encoders="resnet18", **SMALL)
    assert [(row["method"], row["inject"]) for row in advice.trials] == [("simclr", None), ("autoencoder", None)]
    assert advice.left_out[-1].startswith("Training with injection was left out")
    assert "The command fits" not in str(advice)
    monkeypatch.setattr(encoders, "MOST", 40)
    advice = diagnose_images(stripes(), minutes=1, noise="none")
    assert "The command fits 40 of the 64 images" in str(advice)
    assert (advice.backbone, advice.method, advice.steps) == ("resnet18", None, 0)
    assert advice.left_out[-1].startswith("Training was left out. 1 minutes are too few")
    assert (advice.confident, advice.verdict) == (False, "No clear winner: only frozen resnet18 could be scored.")
    assert "Leave-one-out R²" in advice_report(advice)


def test_without_labels_the_fixed_rule_is_given_at_once(cli, hub, monkeypatch):
    monkeypatch.setattr(Trial, "train_until", None)
    source = stripes(day=np.arange(64) // 32)
    advice = diagnose_images(source, max_labels=0, metadata="sheet.csv", batch_key="day")
    assert (advice.backbone, advice.method, advice.confident, advice.ranked_by) == ("resnet18", None, False, None)
    assert "fixed rule" in str(advice)
    assert cli(*shlex.split(advice.command)[1:]).status == 0
    assert tv.load("advised").summary["config"]["batch_key"] == ["day"]

    hub.clear()
    result = cli("diagnose", source, "--images", "--max-labels", 0, "--metadata", "sheet.csv", "--batch-key", "day")
    assert result.out.splitlines()[-1].endswith("--method simclr --metadata sheet.csv --batch-key day")
    assert "resnet18 was left out" in result.out


def test_a_budget_without_labels_still_records_the_trials(cli):
    options = ("--max-labels", 0, "--encoders", "resnet18", "--noise", "none", "--steps", 2, "--batch-size", 4)
    assert "fixed rule" in cli("diagnose", stripes(), "--images", *options).out
    advice = load_advice("advice")
    assert (advice.backbone, advice.ranking) == ("resnet18", [])
    assert [trial["scores"]["rankme"] > 1 for trial in advice.trials] == [True, True]


def test_the_quick_answer_trains_only_on_small_grey_images(cli, monkeypatch):
    monkeypatch.setattr(Trial, "train_until", None)
    for channels, side, command in [(3, 12, "fit"), (1, 12, "train"), (1, 48, "fit")]:
        images = np.random.default_rng(0).integers(256, size=(32, channels, side, side), dtype=np.uint8)
        assert diagnose_images(images, quick=True).command.split()[1] == command
    assert "your labels check it" in cli("diagnose", stripes(), "--images", "--quick").out
    assert "takes no budget" in cli("diagnose", stripes(), "--images", "--quick", "--minutes", 3, "--out", "b").err


def test_the_quick_answer_loads_no_more_encoders_than_it_needs():
    assert diagnose_images(stripes(), quick=True, encoders="resnet18,dinov2-small").left_out == []
    assert diagnose_images(stripes(), quick=True, encoders="dinov2-small,resnet18").backbone == "resnet18"


def test_batches_that_go_with_the_label_are_not_taken_out_nor_rewarded(monkeypatch):
    monkeypatch.setattr("twoviews.advice.verdict.SETTLED", 1)
    kind = np.arange(64) % 2
    source = stripes(same=kind, plate=np.arange(64) % 8)
    partly = diagnose_images(source, metadata="sheet.csv", batch_key="plate", **QUICK)
    assert (partly.ranked_by, "explain 100% of the labels" in str(partly)) == ("across_batches", True)
    assert partly.verdict.startswith("No clear winner: the labels go with the batches.")
    wholly = diagnose_images(source, metadata="sheet.csv", batch_key="same", **QUICK)
    assert (wholly.ranked_by, "No score can tell the two apart" in str(wholly)) == (None, True)
    assert "Label about 100" not in str(wholly)
    assert not any("--batch-key" in row["command"] for row in [*partly.comparison, vars(wholly)] if row["backbone"])


def test_a_call_that_says_how_to_train_tries_nothing_else():
    advice = diagnose_images(stripes(), noise="none", steps=2, batch_size=4)
    assert [row["method"] for row in advice.trials] == ["simclr", "vicreg"]
    assert (advice.comparison, advice.left_out, "--steps" in advice.command) == ([], [], False)
