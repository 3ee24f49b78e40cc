"""A public encoder sees every channel, and both ends. A tiny seeded random network stands in for it."""

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import twoviews as tv
from twoviews.core.errors import InputError

PUBLIC = {"backbone": "resnet18", "pretrained": True}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda _, pretrained=False, **rest: create("test_resnet", **rest))
    monkeypatch.chdir(tmp_path)


def marked(channels=6):
    """Each image has one mark, in the channel that is its class."""
    rng, labels = np.random.default_rng(0), np.arange(6 * channels) % channels
    pixels = rng.integers(40, size=(len(labels), channels, 16, 16), dtype=np.uint8)
    pixels[np.arange(len(labels)), labels, 4:12, 4:12] = 255
    return pixels, labels


def test_a_mark_in_any_of_six_channels_is_found(hub, monkeypatch):
    pixels, labels = marked()
    np.savez("marks.npz", x=pixels, y=labels)
    run = tv.fit("marks.npz", "run", size=16, **PUBLIC)
    assert run.evaluate("marks.npz")["scores"]["clean"]["linear"] == 1
    encoder = tv.load("run").encoder
    before, after = encoder.features(encoder.read(pixels[:6])).reshape(6, 6, -1), pixels[:6].copy()
    after[:, 3] = 0
    changed = abs(encoder.features(encoder.read(after)).reshape(6, 6, -1) - before).max((0, 2)) > 1e-6
    assert changed.tolist() == [False, False, False, True, False, False]
    monkeypatch.chdir("run")
    exec(encoder.code(), plain := {})
    np.testing.assert_allclose(plain["features"](torch.from_numpy(pixels[:6]) / 255), before.reshape(6, -1), atol=1e-5)


def test_weights_for_rgb_train_on_five_channels_one_at_a_time(hub, trainer):
    torch.save(timm.create_model("test_resnet").state_dict(), "rgb.pth")
    made = trainer(marked(5)[0], backbone="resnet18", init="rgb.pth", method="byol", batch_size=4)
    assert made.batches.encoder.backbone.by_channel
    assert made.step(next(made.batches.steps(0, 1)), 0, 1).isfinite()


def test_a_mark_at_the_end_of_a_long_image_is_found(hub, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        image = rng.integers(40, size=(20, 50 + number), dtype=np.uint8)
        image[5:15, -11:-1] = 255 * (number % 2)
        (tmp_path / "long" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "long" / "ab"[number % 2] / f"{number}.png")
    for size in (None, "24x72"):
        run = tv.fit("long", size=size, k=4, **PUBLIC)
        assert run.evaluate("long")["scores"]["clean"]["linear"] == 1
    assert run.encoder.feature_size == (24, 72)


def test_channel_files_are_grouped_again_by_a_stored_run(hub, cli, tmp_path):
    pixels, labels = marked(2)
    (tmp_path / "plate").mkdir()
    files = {name: [f"{name[0]}{well}.png" for well in range(len(pixels))] for name in ("dna", "actin")}
    for channel, names in enumerate(files.values()):
        for well, name in enumerate(names):
            Image.fromarray(pixels[well, channel]).save(tmp_path / "plate" / name)
    pd.DataFrame(files | {"label": labels}).to_csv("sheet.csv", index=False)
    run = tv.fit("plate", "run", metadata="sheet.csv", channel_files="dna,actin", size=16, k=3, **PUBLIC)
    assert run.evaluate("plate")["scores"]["clean"]["linear"] == 1
    (tmp_path / "plate").rename("later")
    assert "--metadata" in cli("embed", "run", "later", "--out", "z.csv").err
    assert cli("embed", "run", "later", "--metadata", "sheet.csv", "--out", "z.csv").status == 0
    found = pd.read_csv("z.csv", index_col="file").loc[files["dna"]]
    np.testing.assert_allclose(found, run.transform(pixels), atol=1e-4)


def test_the_centre_is_pooled_on_request(hub, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(8, 3, 128, 128), dtype=np.uint8)
    tv.fit(pixels, "run", pool="centre", preset="microscopy", k=2, **PUBLIC)
    encoder = tv.load("run").encoder
    with torch.no_grad():
        maps = encoder.net.eval().forward_features(encoder.prepared(torch.from_numpy(pixels)))
    np.testing.assert_allclose(encoder.features(encoder.read(pixels)), maps[..., 1:3, 1:3].mean((2, 3)), atol=1e-5)
    monkeypatch.chdir("run")
    exec(encoder.code(), plain := {})
    np.testing.assert_allclose(
        plain["features"](torch.from_numpy(pixels) / 255), maps[..., 1:3, 1:3].mean((2, 3)), atol=1e-5
    )
    with pytest.raises(InputError, match="timm's networks"):
        tv.fit(pixels, backbone="small-cnn", pool="centre")
