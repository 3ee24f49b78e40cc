"""Images from several sites, which differ in colour and in sharpness."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg, ndimage

import twoviews as tv
from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import losses
from twoviews.deep.hardening import Hardening
from twoviews.deep.methods import Batch, Setting, find_method
from twoviews.deep.noise import Injection
from twoviews.deep.sheet import batch_weights
from twoviews.design import STUDY, Design
from twoviews.images import View, augment, read_images

COUNT = 64
KIND, SITE = np.arange(COUNT) % 2, np.arange(COUNT) // (COUNT // 2)


def design(site, **protected):
    return Design(np.full(len(site), STUDY), {"site": site}, protected=protected)


def in_second_site(pixels):
    """Blurred, dimmer and redder."""
    blurred = ndimage.gaussian_filter(pixels.astype(float), (0, 0, 0.8, 0.8))
    return (0.6 * blurred + np.array([90, 20, 0])[:, None, None]).round().astype(np.uint8)


def stripes(kind, side=16):
    rng = np.random.default_rng(0)
    waves = np.sin(0.8 * np.indices((side, side))[kind] + rng.uniform(0, 6, (len(kind), 1, 1)))[:, None]
    return (128 + 50 * waves + rng.normal(0, 15, (len(kind), 3, side, side))).clip(0, 255).astype(np.uint8)


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = stripes(KIND)
    pixels[SITE == 1] = in_second_site(pixels[SITE == 1])
    np.save("sites.npy", pixels)
    meaning = np.where(SITE == 0, KIND, 1 - KIND)  # the same stripes mean the opposite in the other site
    sheet = {"image": range(COUNT), "label": KIND, "site": SITE, "meaning": meaning}
    pd.DataFrame(sheet).to_csv("sheet.csv", index=False)
    return {"metadata": "sheet.csv", "batch_key": "site"}


def test_an_image_takes_the_colour_and_the_sharpness_of_the_other_site():
    first = stripes(KIND, 32)
    pixels = np.concatenate([first[:32], in_second_site(first[32:])])
    injection, rows = Injection("batches", read_images(pixels), design(SITE)), np.arange(32)
    moved = injection.on_image(torch.from_numpy(first[:32]), 0, rows, rows, stay=False).numpy().astype(float)
    truth = in_second_site(first[:32]).astype(float)
    only_recoloured = (first[:32] - first.mean()) * truth.std((0, 2, 3)).mean() / first.std()
    only_recoloured += truth.mean((0, 2, 3), keepdims=True)
    assert np.std(moved - truth) < min(2.5, 0.5 * np.std(only_recoloured - truth))
    assert abs((moved - truth).mean((0, 2, 3))).max() < 1
    either = injection.on_image(torch.from_numpy(first[:32]), 0, rows, rows).numpy()
    assert 8 < (abs(either.astype(int) - first[:32]).max((1, 2, 3)) <= 1).sum() < 24
    with pytest.raises(InputError, match="two batches or more"):
        Injection("batches", read_images(pixels), design(0 * SITE))


def test_what_is_protected_is_no_part_of_a_batch():
    treated = np.where(np.arange(COUNT) % 4 > 0, SITE, 1 - SITE)
    values = 5 * treated + 2.0 * SITE
    assert np.diff(batch_weights(design(SITE)) @ values) == pytest.approx([4.5])
    means = batch_weights(design(SITE, treated=treated.astype(str))) @ values
    assert means == pytest.approx(values.mean() + np.array([-1, 1]))
    assert np.diff(batch_weights(design(SITE, same=SITE.astype(str))) @ values) == pytest.approx([0])


@pytest.mark.parametrize("count", [10, 200])
def test_hardening_is_the_inverse_root_of_the_nuisance(count):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(count, 30))
    copies = plain + rng.normal(size=(count, 3)) @ rng.normal(size=(3, 30))
    model = Hardening(0.5).fit(np.stack([plain, copies]), design(np.zeros(count, int)), batch_means=False)
    gamma = (plain - copies).T @ (plain - copies) / (2 * count)
    root = linalg.sqrtm(np.eye(30) + gamma / (0.5 * plain.var(0).mean()))
    np.testing.assert_allclose(model.transform(copies), (copies - plain.mean(0)) @ np.linalg.inv(root), atol=1e-5)


def test_a_fit_hardens_against_the_sites_and_evaluate_holds_each_out(sites, cli):
    run = tv.fit("sites.npy", "run", backbone="small-cnn", **sites)
    checks = {check["name"]: check for check in run.summary["checks"]}
    assert run.summary["config"]["inject"] == "batches" and checks["accuracy"]["figure"] == 1
    assert "The map again, by batch" in run.report()
    stored = tv.load("run")
    np.testing.assert_allclose(stored.transform("sites.npy"), stored.embedding.filter(regex=r"^z\d"), atol=1e-4)
    pair = stripes(KIND[:16]), in_second_site(stripes(KIND[:16]))

    def moved(first, second):
        return np.sum((first - second) ** 2) / np.sum((first - first.mean(0)) ** 2)

    plain = [stored.encoder.features(stored.read(pixels)) for pixels in pair]
    assert moved(*map(stored.transform, pair)) < 0.2 * moved(*plain)

    result = json.loads(cli("evaluate", "run", "sites.npy", "--label", "meaning", "--json").out)
    assert (result["protocol"], result["commonest"]) == ("holding out each batch", 0.5)
    assert result["scores"]["clean"]["batches"]["linear"] == {"0": 0, "1": 0} and "clean" in result["plain"]
    assert "does not clearly carry over" in result["checks"][0]["sentence"] and result["status"] != "good"


def test_sites_that_stay_apart_or_go_unnamed_are_pointed_out(sites, cli):
    run = tv.fit("sites.npy", "run", backbone="small-cnn", method="pca", k=4, **sites)
    assert run.summary["status"] == "caution" and "still apart: 0% of" in str(run.summary["checks"])
    run = tv.fit("sites.npy", "unnamed", backbone="small-cnn", k=4, metadata="sheet.csv")
    assert "a new site may score far lower" in run.evaluate("sites.npy")["verdict"]
    printed = cli("evaluate", "unnamed", "sites.npy", "--batch-key", "site").out
    assert "holding out each batch" in printed and "the commonest class" in printed
    with pytest.warns(DataWarning, match="none is held out"), pytest.raises(InputError, match="needs labels"):
        tv.load("run").evaluate(np.load("sites.npy"))


def test_protect_keeps_a_column_that_goes_with_the_sites(sites):
    sheet, treated = pd.read_csv("sheet.csv"), np.where(np.arange(COUNT) % 8 > 0, SITE, 1 - SITE)
    sheet.assign(treated=treated).drop(columns="label").to_csv("sheet.csv", index=False)
    pixels = stripes(KIND) // 2 + (100 * treated).astype(np.uint8)[:, None, None, None]  # the sites do not differ

    def effect(**options):
        embedding = tv.fit(pixels, backbone="small-cnn", **sites, **options).embedding.filter(regex=r"^z\d")
        return np.linalg.norm(embedding[treated == 1].mean() - embedding[treated == 0].mean())

    plain = effect(method="pca", k=20)
    assert effect() < 0.5 * plain and effect(protect="treated") > 0.9 * plain


def test_negatives_come_only_from_an_image_s_own_batch():
    z, batches = torch.randn(2, 12, 5, generator=torch.Generator().manual_seed(0)), torch.arange(12) % 2
    for loss in (losses.nt_xent_loss, losses.spectral_contrastive_loss):
        apart = [loss(*z[:, batches == each]) for each in (0, 1)]
        torch.testing.assert_close(loss(*z, batches=batches), sum(apart) / 2)


@pytest.mark.parametrize("name", ["vicreg", "lejepa"])
def test_telling_sites_apart_adds_no_variance(name):
    method = find_method(name)(torch.nn.Identity(), Setting(4, 3, 0))
    method.head, site = torch.nn.Identity(), torch.arange(12) % 2
    views = 0.1 * torch.randn(2, 12, 4, generator=torch.Generator().manual_seed(0))

    def loss(views, batches):
        return method(Batch(list(views), site, 0.0, None, None, batches)).item()

    telling = views + torch.tensor([1.0, 0, 0, 0]) * (2 * site[:, None] - 1)
    assert loss(telling, site) == pytest.approx(loss(views, site), rel=1e-4)
    assert loss(telling, None) < 0.95 * loss(views, None)


def test_a_step_holds_several_images_of_each_of_its_batches(trainer, tmp_path):
    pd.DataFrame({"image": range(256), "plate": np.arange(256) % 32}).to_csv(tmp_path / "sheet.csv", index=False)
    pixels = np.zeros((256, 4, 4), np.uint8)
    batches = trainer(pixels, metadata=tmp_path / "sheet.csv", batch_key="plate", batch_size=32).batches
    steps = [batch.batches.tolist() for batch in batches.steps(0, 8)]
    assert all(len(set(step)) == 4 for step in steps)
    assert sorted(itertools.chain(*steps)) == sorted(np.arange(256) % 32)


def test_training_takes_the_sites_and_reports_on_them(sites, tmp_path):
    options = {"preset": "microscopy", "inject": "batches", "protect": "label", "backbone": "small-cnn", "steps": 2}
    run = tv.train("sites.npy", "run", batch_size=8, **sites, **options)
    assert "mixing" in [check["name"] for check in run.summary["checks"]]
    assert "The map again, by batch" in (tmp_path / "run" / "report.html").read_text()
    assert run.evaluate("sites.npy")["protocol"] == "holding out each batch"
    pd.read_csv("sheet.csv").assign(site=KIND).to_csv("sheet.csv", index=False)
    with pytest.raises(InputError, match="other settings"):
        tv.train("sites.npy", "run", batch_size=8, **sites, **options)


def test_advice_leads_with_it_if_nothing_carries_over(sites):
    options = {"method": "simclr,vicreg", "noise": "none", "steps": 2, "backbone": "small-cnn", "batch_size": 4}
    run = tv.advise("sites.npy", label="meaning", **sites, **options)
    assert run.summary["verdict"] == "No candidate carries over to a new batch."
    assert "--batch-key site" in run.summary["command"]


def test_views_rotate_evenly_and_keep_an_oblong_image_s_proportions():
    image = torch.zeros(200, 1, 41, 61)
    image[:, :, 19:22, 41:44] = 1  # twelve pixels right of the centre
    views = augment(
        image, View(crop_scale=None, flip=0, jitter=0, blur=0, rotate=180), torch.Generator().manual_seed(0)
    )
    places = np.array([ndimage.center_of_mass(view[0]) for view in views[..., 5:36, 15:46].numpy()]) - 15
    np.testing.assert_allclose(np.hypot(*places.T), 12, atol=0.2)
    assert np.histogram(np.arctan2(*places.T), 4, (-np.pi, np.pi))[0].min() > 30
