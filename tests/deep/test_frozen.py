import os

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from twoviews.deep import evaluate, load_run
from twoviews.deep.frozen import fit_frozen
from twoviews.errors import InputError
from twoviews.images import corrupt, read_images
from twoviews.report.deep import deep_report


def test_injection_hardens_a_public_encoder(data, tmp_path):
    flowers = data / "flower_photos"
    choice = {"backbone": "timm/resnet18.a1_in1k", "pretrained": True, "size": 64, "n_components": 16}
    try:
        fit_frozen(flowers, tmp_path / "run", inject="gaussian_noise:4", limit=150, **choice)
    except InputError as error:
        if "connection" not in str(error) or os.environ.get("CI"):
            raise
        pytest.skip("the public weights could not be downloaded")
    run, seen = load_run(tmp_path / "run"), set(pd.read_csv(tmp_path / "run" / "embedding.csv")["file"])
    images = run.read(flowers)
    new = images.batch([name not in seen for name in images.names])
    copies = [run.encoder.features(read_images(x)) for x in (new, corrupt(new, "gaussian_noise", 4, seed=1))]

    def moved(model):
        clean, noisy = map(model.transform, copies)
        return ((clean - noisy) ** 2).sum() / ((clean - clean.mean(0)) ** 2).sum()

    assert moved(run.projection) < 0.9 * moved(run.baseline)


def test_a_frozen_run_embeds_as_it_fitted_and_keeps_pca_beside_it(run, photos, tmp_path):
    out, choice = tmp_path / "run", {"backbone": "small-cnn", "init": run, "n_components": 4, "size": 16}
    summary = fit_frozen(photos, out, inject="fog:3", report=deep_report, **choice)
    assert summary["scores"]["model"]["within_replicates"] < summary["scores"]["pca"]["within_replicates"]
    assert summary["verdict"].split(".")[0].replace("'", "&#39;") in (out / "report.html").read_text()

    loaded, written = load_run(out), pd.read_csv(out / "embedding.csv")
    assert list(written) == ["file", "label", "z1", "z2", "z3", "z4"]
    np.testing.assert_allclose(loaded.transform(photos / "train"), written.filter(like="z"), atol=1e-4)
    features = loaded.encoder.features(loaded.read(photos / "train"))
    np.testing.assert_allclose(abs(loaded.baseline.transform(features)), abs(PCA(4).fit_transform(features)), atol=1e-3)
    result = evaluate(out, photos)
    assert (result["corruption"], result["probe_on"], list(result["pca"])) == ("fog:3", "clean", ["clean", "corrupted"])
    with pytest.raises(InputError, match="already exists"):
        fit_frozen(photos, out, **choice)
    with pytest.raises(InputError, match="from 1 to 512"):
        fit_frozen(photos, out, overwrite=True, **choice | {"n_components": 600})


@pytest.mark.parametrize("nuisance", [{"replicates": "item"}, {"batch_key": ["day"]}])
def test_a_sheet_names_the_nuisance(tmp_path, nuisance):
    scenes = np.random.default_rng(0).integers(100, size=(30, 4, 4, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    np.save(tmp_path / "set.npy", np.concatenate([scenes, scenes + np.uint8([90, 0, 0])]))
    (tmp_path / "sheet.csv").write_text("image,item,day\n" + "".join(f"{i},i{i % 30},d{i // 30}\n" for i in range(60)))
    gaps = {}
    for method in ("auto", "pca"):
        choice = {"backbone": "small-cnn", "n_components": 3, "size": 16, "metadata": tmp_path / "sheet.csv"}
        fit_frozen(tmp_path / "set.npy", tmp_path / method, method=method, **choice, **nuisance)
        z = load_run(tmp_path / method).transform(tmp_path / "set.npy")
        gaps[method] = np.linalg.norm(z[:30].mean(0) - z[30:].mean(0)) / np.linalg.norm(z.std(0))
    assert gaps["auto"] < 0.2 * gaps["pca"]
