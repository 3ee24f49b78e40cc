"""Finished runs: their features, their files, and weights that come from elsewhere or go there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
import torchvision
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import evaluate, load_run, train
from twoviews.deep.training.verdict import training_findings
from twoviews.images import corrupt, read_images
from twoviews.report.deep import deep_report


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "mae"}, {"backbone": "resnet18", "small_stem": True}, {"backbone": "test_convnext", "size": 32}],
)
def test_the_reports_code_gives_the_same_features_without_twoviews(trainer, tmp_path, monkeypatch, settings):
    made = trainer(batch_size=2, views=2, optimizer="sgd", **settings)
    made.step(next(made.batches.steps(0, 1)), 0, 1)
    encoder, images, plain = made.batches.encoder, made.batches.data.images.subset(slice(4)), {}
    encoder.save(tmp_path / "model.safetensors")
    monkeypatch.chdir(tmp_path)
    assert "twoviews" not in encoder.code()
    exec(encoder.code(), plain)
    features = plain["features"](images.batch(slice(None)) / 255).numpy()
    np.testing.assert_allclose(encoder.features(images), features, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(
        type(encoder).load(tmp_path / "model.safetensors").features(images), features, rtol=1e-5, atol=1e-4
    )


def test_the_reports_code_scales_each_channel_of_16_bits_as_the_run_does(tmp_path, monkeypatch):
    raw = np.uint16(np.random.default_rng(0).uniform([0, 100], [60_000, 300], (4, 8, 8, 2))).transpose(0, 3, 1, 2)
    train(raw, tmp_path, steps=0)
    monkeypatch.chdir(tmp_path)
    exec((run := load_run(tmp_path)).encoder.code(), plain := {})
    features = plain["features"](plain["scaled"](torch.from_numpy(raw)))
    np.testing.assert_allclose(features, run.transform(raw), atol=1e-4)


def test_a_float_image_has_the_same_features_whatever_else_is_in_its_batch(tmp_path):
    raw = np.random.default_rng(0).uniform(size=(4, 8, 8)) * np.array([0.9, 1.5, 1.5, 1.5])[:, None, None]
    train(raw, tmp_path, steps=0)
    run = load_run(tmp_path)
    np.testing.assert_allclose(run.transform(raw[:1]), run.transform(raw)[:1], atol=1e-4)


def test_weights_come_from_torchvision_and_go_back(trainer, tmp_path):
    theirs = torchvision.models.resnet18().eval()
    wrapped = {"state_dict": {f"module.{name}": value for name, value in theirs.state_dict().items()}, "epoch": 3}
    torch.save(wrapped, tmp_path / "theirs.pth")
    encoder = trainer(backbone="resnet18", init=tmp_path / "theirs.pth").batches.encoder
    encoder.save(tmp_path / "ours.safetensors")
    theirs.fc = torch.nn.Identity()
    x = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(encoder.forward(x), theirs(x), atol=1e-4, rtol=1e-4)
    theirs.load_state_dict(load_file(tmp_path / "ours.safetensors"))
    with pytest.raises(InputError, match=r"does not fit fast-cnn.*is missing"):
        trainer(init=tmp_path / "theirs.pth")


def test_a_transformers_weights_are_fitted_to_another_size(trainer, tmp_path):
    import timm

    theirs = timm.create_model("test_vit")
    torch.save(theirs.state_dict(), tmp_path / "theirs.pth")
    ours = trainer(backbone="test_vit", init=tmp_path / "theirs.pth", size=[32, 48]).method.backbone
    assert ours.pos_embed.shape[1] == 1 + 2 * 3
    assert torch.equal(ours.blocks[0].attn.qkv.weight, theirs.blocks[0].attn.qkv.weight)


def test_weights_under_the_names_of_transformers_are_renamed(trainer, tmp_path):
    import timm

    net = timm.create_model("test_vit", num_classes=0)
    layers = {"embeddings.patch_embeddings.projection": net.patch_embed.proj, "layernorm": net.norm}
    saved = {"vit.embeddings.cls_token": net.cls_token, "vit.embeddings.position_embeddings": net.pos_embed}
    for number, block in enumerate(net.blocks):
        own = {"layernorm_before": block.norm1, "attention.output.dense": block.attn.proj}
        own |= {"layernorm_after": block.norm2, "intermediate.dense": block.mlp.fc1, "output.dense": block.mlp.fc2}
        layers |= {f"encoder.layer.{number}.{name}": layer for name, layer in own.items()}
        for kind, joined in block.attn.qkv.named_parameters():
            for part, value in zip(["query", "key", "value"], joined.chunk(3), strict=True):
                saved[f"vit.encoder.layer.{number}.attention.attention.{part}.{kind}"] = value
    saved |= {f"vit.{name}.{kind}": value for name in layers for kind, value in layers[name].named_parameters()}
    torch.save(saved | {"decoder.mask_token": torch.zeros(3)}, tmp_path / "theirs.pth")
    ours = trainer(backbone="test_vit", init=tmp_path / "theirs.pth", size=160, view_size=160).method.backbone
    torch.testing.assert_close(ours.state_dict(), net.state_dict(), rtol=0, atol=0)


def test_a_file_that_holds_objects_is_never_loaded(trainer, tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "whole.pt")
    with pytest.raises(InputError, match="more than tensors"):
        trainer(init=tmp_path / "whole.pt")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "resnet81"}, "Did you mean.*'resnet18'"),
        ({"backbone": "small-cnn", "pretrained": True}, "no public weights"),
        ({"backbone": "small-cnn", "method": "mae"}, "vision transformer"),
    ],
)
def test_a_wrong_backbone_is_named(trainer, settings, message):
    with pytest.raises(InputError, match=message):
        trainer(**settings)


def test_names_stay_with_their_features_past_a_broken_file(run, photos, tmp_path):
    folder = shutil.copytree(photos / "test" / "down", tmp_path / "new")
    (folder / "a-broken.png").write_bytes(b"no image")
    loaded = load_run(run)
    with pytest.warns(DataWarning, match="a-broken.png"):
        frame = loaded.embed(folder)
    assert frame.shape == (16, 513)
    pixels = read_images(folder / frame["file"][5]).batch([0])
    for form in (pixels, pixels / 255, pixels.permute(0, 2, 3, 1).numpy()):
        np.testing.assert_allclose(loaded.transform(form)[0], frame.iloc[5, 1:].to_numpy(float), atol=1e-4)


def test_new_images_are_scaled_as_the_training_images_were(tmp_path):
    images = np.random.default_rng(0).integers(4096, size=(4, 2, 8, 8), dtype=np.uint16)
    images[0] //= 32
    train(images, tmp_path, steps=0)
    loaded = load_run(tmp_path)
    with pytest.warns(DataWarning, match="fewer than 8 of 256 levels"):
        dim = loaded.transform(images[:1])
    np.testing.assert_allclose(dim, loaded.transform(images)[:1], atol=1e-5)
    np.testing.assert_allclose(loaded.transform(images / 4095), loaded.transform(images), atol=1e-5)


def test_evaluate_equals_a_probe_by_hand(run, tmp_path):
    rng = np.random.default_rng(0)
    arrays = {}
    for split in ("train", "test"):
        labels = arrays[f"y_{split}"] = np.arange(150) % 3
        arrays[f"x_{split}"] = (rng.uniform(0, 200, (150, 16, 16, 3)) + 20 * np.eye(3)[labels, None, None]).astype("u1")
    np.savez(tmp_path / "set.npz", **arrays)
    fitted, scored = (read_images(tmp_path / "set.npz", split=split) for split in ("train", "test"))
    loaded = load_run(run)

    def features(images, severity):
        pixels = images.batch(slice(None))
        return loaded.transform(corrupt(pixels, "fog", 5, seed=0, index=images.index) if severity else pixels)

    found = []
    for probe_on, severity in [(None, 5), ("clean", 0)]:
        result = evaluate(run, tmp_path / "set.npz", corruption="fog:5", probe_on=probe_on)
        probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
        probe.fit(features(fitted, severity), fitted.labels)
        expected = [probe.score(features(scored, level), scored.labels) for level in (0, 5)]
        assert [scores["linear"] for scores in result["scores"].values()] == pytest.approx(expected, abs=0.015)
        found.append(expected)
    assert found[0] != pytest.approx(found[1], abs=0.03)


def test_cross_validation_keeps_replicates_together(run, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "set.npy", rng.integers(256, size=(40, 16, 16, 3), dtype=np.uint8).repeat(3, 0))
    rows = "".join(f"{row},item{row // 3},{'ab'[row // 3 % 2]}\n" for row in range(120))
    (tmp_path / "sheet.csv").write_text(f"image,item,label\n{rows}")
    choice = {"metadata": tmp_path / "sheet.csv", "corruption": "none"}
    leaky, honest = (evaluate(run, tmp_path / "set.npy", replicates=column, **choice) for column in (None, "item"))
    assert honest["protocol"] == "5-fold cross-validation"
    assert honest["scores"]["clean"]["linear"] < 0.75 < 0.9 < leaky["scores"]["clean"]["linear"]


def test_damaged_and_newer_runs_are_named(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged"):
        load_run(copy)
    (copy / "summary.json").write_text(json.dumps({"kind": "deep", "format_version": 99}))
    with pytest.raises(InputError, match="Upgrade twoviews"):
        load_run(copy)
    (copy / "summary.json").write_text(json.dumps({"kind": "study", "format_version": 1}))
    with pytest.raises(InputError, match="kind 'study', and no encoder"):
        load_run(copy)


def test_floats_keep_a_narrow_range_that_training_used(tmp_path):
    images = np.random.default_rng(0).uniform(0, 0.05, (4, 8, 8)).astype(np.float32)
    np.save(tmp_path / "dim.npy", images)
    train(images, tmp_path / "run", steps=0)
    loaded = load_run(tmp_path / "run")
    np.testing.assert_allclose(loaded.transform(images), loaded.transform(tmp_path / "dim.npy"), atol=1e-6)


def test_evaluate_finds_the_runs_sheet_however_the_path_is_written(photos, tmp_path, monkeypatch):
    names = [path.name for path in sorted(shutil.copytree(photos / "test", tmp_path / "set").glob("*/*"))]
    rows = "".join(f"{name},{place // 2 % 3},{place // 2}\n" for place, name in enumerate(names))
    (tmp_path / "sheet.csv").write_text(f"file,kind,well\n{rows}")
    monkeypatch.chdir(tmp_path)
    train("set", "run", steps=0, metadata="sheet.csv", label="kind", replicates="well")
    assert evaluate("run", "./set/")["classes"] == 3
    monkeypatch.chdir("run")
    assert evaluate(".", "../set")["classes"] == 3
    assert evaluate(".", photos / "test")["classes"] == 2

    Path("later.csv").write_text(f"file,label,other\n{rows}")
    with pytest.warns(DataWarning, match="no column 'well'"):
        assert evaluate(".", "../set", metadata="later.csv")["classes"] == 3


@pytest.mark.filterwarnings("ignore:Most images")
def test_classes_that_differ_only_in_a_channel_a_hundred_times_dimmer_are_told_apart(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(48):
        wave = np.sin(np.indices((16, 16))[number % 2] * 1.3 + rng.uniform(0, 6))
        bright = rng.uniform(0, 60_000, (4, 4)).repeat(4, 0).repeat(4, 1)
        (folder := tmp_path / "cells" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        dim = 510 + 80 * wave + rng.normal(0, 8, wave.shape)
        tifffile.imwrite(folder / f"{number}.tif", np.uint16([bright, dim]))
    scores = {}
    for ranges in (None, "shared"):
        train(tmp_path / "cells", tmp_path / str(ranges), steps=3, value_range=ranges, precision="float32")
        scores[ranges] = evaluate(tmp_path / str(ranges), tmp_path / "cells")["scores"]["clean"]["linear"]
    assert scores["shared"] < 0.75 < 0.9 < scores[None]


def test_train_and_evaluate_agree_on_two_clear_classes_of_eight(tmp_path):
    labels = np.arange(16) % 2
    images = np.random.default_rng(0).uniform(100, 110, (16, 3, 8, 8)) + 20 * np.eye(3)[labels, :, None, None]
    np.savez(tmp_path / "set.npz", images=images.astype(np.uint8), labels=labels)
    assert train(tmp_path / "set.npz", tmp_path / "run", steps=0)["scores"]["knn"] == 1
    assert evaluate(tmp_path / "run", tmp_path / "set.npz")["scores"]["clean"]["knn"] == 1


@pytest.mark.parametrize("fall", [0, 0.2])
def test_the_report_says_when_training_did_harm(photos, tmp_path, fall):
    def report(summary, findings):
        said = training_findings(summary | {"scores": {"knn": summary["scores"]["knn"] - fall}}, findings.curves)
        return deep_report(summary | said.summary(), findings)

    train(photos, tmp_path, steps=0, limit=8, report=report)
    assert ("training did harm" in (tmp_path / "report.html").read_text(encoding="utf-8")) == bool(fall)


def test_init_takes_the_backbone_and_the_size_of_a_run(photos, tmp_path):
    first = train(photos, tmp_path / "first", steps=0, backbone="small-vit", size=12)
    for number, init in enumerate([tmp_path / "first", tmp_path / "first" / "model.safetensors"]):
        assert train(photos, tmp_path / str(number), steps=0, init=init)["encoder"] == first["encoder"]
    assert train(photos, tmp_path / "larger", steps=0, init=init, size=16)["config"]["size"] == [16, 16]


def test_timms_own_weights_load_with_their_classifier(trainer, tmp_path):
    import timm

    theirs = timm.create_model("test_convnext")
    torch.save(theirs.state_dict(), tmp_path / "theirs.pth")
    ours = trainer(backbone="test_convnext", init=tmp_path / "theirs.pth", size=32).method.backbone
    assert torch.equal(ours.stem[0].weight, theirs.stem[0].weight)


def test_weights_whose_normalisation_is_in_doubt_get_a_note_or_their_names(trainer, tmp_path, monkeypatch, recwarn):
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **more: create(name, depth=1, embed_dim=12, **more))
    torch.save({"model": timm.create_model("vit_base_patch16_224").state_dict()}, tmp_path / "mae.pth")
    named = trainer(backbone="vit_base_patch16_224.mae", init=tmp_path / "mae.pth").batches.encoder
    assert named.mean == [0.485, 0.456, 0.406] and not any(each.category is DataWarning for each in recwarn)
    with pytest.warns(DataWarning, match=r"assumed .* mean \(0.5, 0.5, 0.5\).*224.dino.*224.mae"):
        trainer(backbone="vit-b16", init=tmp_path / "mae.pth")
