"""The closed forms at both ends of fast-cnn: its stem, and the readout of all its layers."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import twoviews as tv
from twoviews import JointEmbedding
from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import load_run, train
from twoviews.deep.networks.cnns import CNNS, clustered_filters
from twoviews.deep.networks.pooling import fine_layers, soft_quarters
from twoviews.deep.training.readout_fit import SHRINKAGE, agreeing_directions, fit_readout
from twoviews.evaluate.scores import within_share
from twoviews.images import corrupt

pytestmark = pytest.mark.filterwarnings("ignore:A readout of")


@pytest.fixture(scope="module")
def blobs():
    return np.random.default_rng(0).integers(256, size=(512, 3, 4, 4), dtype=np.uint8).repeat(2, 2).repeat(2, 3)


def test_the_stem_finds_the_sparse_sources_that_patches_are_mixed_from():
    torch.manual_seed(0)
    sources = torch.randn(6000, 6).double() * torch.eye(6)[torch.randint(6, (6000,))]
    patches = sources @ (torch.randn(6, 6) + 3 * torch.eye(6)).double()
    responses = patches @ clustered_filters(patches, 24).T
    correlations = np.corrcoef(sources.T, responses.T)[:6, 6:]
    assert abs(correlations).max(1).min() > 0.99


def test_the_stem_passes_the_signal_of_many_noisy_channels():
    torch.manual_seed(0)
    signal = torch.randn(3000, 24).double() @ torch.randn(24, 512).double() / 24**0.5
    first, second = (signal + 0.2 * torch.randn_like(signal) for _ in range(2))
    filters = clustered_filters(first, 32)
    assert np.diag(np.corrcoef(filters @ first.T, filters @ second.T), 32).mean() > 0.5


def test_the_readouts_solve_is_the_joint_embedding_of_tables():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(200, 1, 9)) @ rng.normal(size=(9, 9)) + rng.normal(size=(200, 2, 9)) * np.arange(9)
    model = JointEmbedding(4, alignment=1, shrinkage=SHRINKAGE).fit(
        pairs.reshape(400, 9), replicates=np.arange(400) // 2
    )
    components, mean = agreeing_directions(pairs, 4)
    np.testing.assert_allclose(abs(components), abs(model.components_), atol=1e-8)
    np.testing.assert_allclose(mean, model.mean_)


def test_soft_quarters_fade_over_the_middle():
    x = torch.randn(2, 3, 5, 1)
    lower = np.array([0, 0, 0.5, 1, 1])
    halves = [np.average(x[..., 0], axis=2, weights=weights) for weights in (lower[::-1], lower)]
    np.testing.assert_allclose(soft_quarters(x), np.hstack([halves[0]] * 2 + [halves[1]] * 2), atol=1e-5)


@pytest.mark.parametrize("sides", [(2, 2), (5, 28), (28, 28)])
@pytest.mark.parametrize("name", CNNS)
def test_every_small_cnn_is_read_at_any_size(name, sides):
    layers = fine_layers(CNNS[name].build(2).eval(), torch.randn(3, 2, *sides), True, (1, 1.25))
    assert layers.shape == (3, 4 * sum(layer[1] for layer in CNNS[name].layers[:-1]) + 512)
    assert layers.isfinite().all()


def test_blank_images_still_end_with_a_readout(tmp_path):
    blank = np.zeros((2, 5, 5), np.uint8)
    train(blank, tmp_path, steps=1, readout=True)
    assert np.isfinite(load_run(tmp_path).transform(blank)).all()


def test_the_readout_is_stored_and_loads_without_twoviews(blobs, tmp_path, monkeypatch):
    summary = train(blobs, tmp_path, steps=1, batch_size=8, precision="float32")
    run, plain = load_run(tmp_path), {}
    features = run.transform(blobs[:8])
    assert summary["config"]["readout"]
    assert features.shape == (8, 512)
    everything = run.transform(blobs)
    assert np.median(abs(everything.mean(0)) / everything.std(0)) < 0.1  # as the cosines of neighbours need
    np.testing.assert_allclose(run.transform(blobs[:8, ..., ::-1].copy()), features, atol=1e-4)
    monkeypatch.chdir(tmp_path)
    exec(run.encoder.code(), plain)
    np.testing.assert_allclose(plain["features"](torch.from_numpy(blobs[:8]) / 255), features, atol=1e-4)


def test_views_that_never_flip_keep_mirror_images_apart(blobs, tmp_path):
    train(blobs[:32], tmp_path, steps=0, readout=True, augment={"flip": 0.0})
    run = load_run(tmp_path)
    features = run.transform(blobs[:8])
    assert abs(run.transform(blobs[:8, ..., ::-1].copy()) - features).max() > 0.1 * features.std()


def test_the_readout_leaves_out_the_injected_noise(trainer, blobs):
    pixels, whole = torch.from_numpy(blobs[384:]), {"crop_scale": (1.0, 1.0), "flip": 0.0, "jitter": 0.0, "grey": 0.0}
    copies = torch.cat([pixels, corrupt(pixels, "contrast", 3, seed=1)])
    shares = {}
    for inject in ("none", "contrast:3"):
        batches = trainer(blobs[:384], inject=inject, augment=whole).batches
        readout, encoder = fit_readout(batches, 384), batches.encoder
        features = readout(encoder.layers(encoder.prepared(copies), readout.mirrored, readout.zooms))[:, :16].numpy()
        shares[inject] = within_share(features, np.tile(np.arange(128), 2))
    assert shares["contrast:3"] < 0.7 * shares["none"]


def test_a_run_killed_before_its_readout_ends_alike(blobs, tmp_path):
    settings = {"steps": 2, "batch_size": 8, "readout": True, "device": "cpu"}
    train(blobs[:32], tmp_path, **settings)
    whole = {name: one.clone() for name, one in load_file(tmp_path / "model.safetensors").items()}
    for name in ("summary.json", "model.safetensors"):
        (tmp_path / name).unlink()
    train(blobs[:32], tmp_path, **settings)
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), whole, rtol=0, atol=0)


def test_init_brings_the_readout_to_a_frozen_fit_but_not_to_more_training(trainer, blobs, tmp_path):
    train(blobs[:32], tmp_path / "run", steps=0, readout=True)
    tv.fit(blobs[:32], tmp_path / "fit", backbone="fast-cnn", init=tmp_path / "run", k=2)
    assert torch.equal(*(load_run(tmp_path / name).encoder.readout.weight for name in ("run", "fit")))
    assert trainer(blobs, init=tmp_path / "run").batches.encoder.readout is None
    with pytest.raises(InputError, match="holds a fast-cnn, not a small-cnn"):
        trainer(blobs, init=tmp_path / "run", backbone="small-cnn")


def test_few_images_and_other_backbones_have_none(trainer, blobs):
    assert not trainer(blobs[:511]).config.readout
    assert not trainer(blobs, readout=False).config.readout
    with pytest.warns(DataWarning, match="readout of 511 items"):
        trainer(blobs[:511], readout=True)
    with pytest.raises(InputError, match="have a readout, not resnet18"):
        trainer(backbone="resnet18", readout=True)
