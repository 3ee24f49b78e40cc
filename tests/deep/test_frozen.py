import os

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import twoviews as tv
from twoviews.core.errors import DataWarning, InputError
from twoviews.deep import evaluate, load_run
from twoviews.images import corrupt, read_images
from twoviews.linear import JointEmbedding


def test_injection_hardens_a_public_encoder(data, tmp_path):
    flowers = data / "flower_photos"
    choice = {"backbone": "timm/resnet18.a1_in1k", "pretrained": True, "k": 16}
    try:
        tv.fit(flowers, tmp_path / "run", inject="gaussian_noise:4", limit=150, **choice)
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
    out, choice = tmp_path / "run", {"backbone": "fast-cnn", "init": run, "k": 4}
    summary = tv.fit(photos, out, inject="fog:3", **choice).summary
    assert summary["scores"]["model"]["within_replicates"] < summary["scores"]["pca"]["within_replicates"]
    assert summary["verdict"].split(".")[0].replace("'", "&#39;") in (out / "report.html").read_text()

    loaded, written = load_run(out), pd.read_csv(out / "embedding.csv")
    assert loaded.encoder.feature_size == load_run(run).encoder.feature_size
    assert list(written) == ["file", "label", "z1", "z2", "z3", "z4"]
    np.testing.assert_allclose(loaded.transform(photos / "train"), written.filter(like="z"), atol=1e-4)
    features = loaded.encoder.features(loaded.read(photos / "train"))
    np.testing.assert_allclose(abs(loaded.baseline.transform(features)), abs(PCA(4).fit_transform(features)), atol=1e-3)
    result = evaluate(out, photos)
    assert (result["corruption"], result["probe_on"], list(result["pca"])) == ("fog:3", "clean", ["clean", "corrupted"])
    with pytest.raises(InputError, match="already exists"):
        tv.fit(photos, out, **choice)
    with pytest.raises(InputError, match="from 1 to 512"):
        tv.fit(photos, out, overwrite=True, **choice | {"k": 600})


def test_a_sheet_names_the_replicates_and_batches(tmp_path):
    scenes = np.random.default_rng(0).integers(100, size=(30, 4, 4, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    images = np.concatenate([scenes, scenes[:, ::-1] + np.uint8([90, 0, 0])])
    rows = "".join(f"{i},i{i % 30},d{i // 20}\n" for i in reversed(range(60)))
    (tmp_path / "sheet.csv").write_text(f"image,item,day\n{rows}")
    sheet = {"metadata": tmp_path / "sheet.csv", "replicates": "item", "batch_key": ["day"]}
    tv.fit(images, tmp_path / "run", backbone="small-cnn", k=3, **sheet)
    run = load_run(tmp_path / "run")
    features = run.encoder.features(run.read(images))
    direct = JointEmbedding(3, random_state=0).fit(features, replicates=np.arange(60) % 30, batch=np.arange(60) // 20)
    np.testing.assert_allclose(run.transform(images), direct.transform(features), atol=1e-4)


def test_a_run_with_only_batches_is_scored_on_its_class_folders(photos, tmp_path):
    rows = "".join(f"{path.name},{place % 2}\n" for place, path in enumerate(sorted(photos.glob("*/*/*"))))
    (tmp_path / "sheet.csv").write_text(f"file,day\n{rows}")
    choice = {"backbone": "small-cnn", "k": 3}
    tv.fit(photos, tmp_path / "run", metadata=tmp_path / "sheet.csv", batch_key=["day"], **choice)
    assert evaluate(tmp_path / "run", photos)["classes"] == 2
    with pytest.warns(DataWarning, match="same as PCA"):
        tv.fit(photos, tmp_path / "plain", method="joint-embedding", **choice)


def test_a_frozen_fit_diagnoses_and_matches_on_request_and_needs_no_folder(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(200, size=(40, 3, 8, 8), dtype=np.uint8)
    images[20:] += 50
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"image": range(40), "day": np.arange(40) // 20}).to_csv("sheet.csv", index=False)
    choice = {"backbone": "small-cnn", "k": 2, "metadata": "sheet.csv", "batch_key": "day"}
    plain, asked = (tv.fit(images, **choice, **more) for more in ({}, {"diagnose": True, "match": 3}))
    assert os.listdir() == ["sheet.csv"]
    assert (plain.summary["method"], plain.summary["diagnosis"], plain.projection.match) == ("joint-embedding", None, 0)
    features = asked.encoder.features(asked.read(images))
    direct = tv.diagnose(features, n_components=2, batch=np.arange(40) // 20, match=3, random_state=0)
    assert direct.verdict in [check["sentence"] for check in asked.summary["checks"]]
    asked.save("run")
    np.testing.assert_allclose(tv.load("run").transform(images), direct.estimator.transform(features), atol=1e-4)
    with pytest.raises(InputError, match="`counts=True` is for tables"):
        tv.fit(images, counts=True, **choice)


def test_batches_that_coincide_with_the_label_are_said_first_and_the_stored_run_has_its_embedding(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
    sheet = pd.DataFrame({"file": read_images(images).names, "day": list("ab") * 12, "kind": list("xy") * 12})
    sheet.assign(plate=list("ccdd") * 6).to_csv(tmp_path / "sheet.csv", index=False)
    options = {"backbone": "small-cnn", "metadata": tmp_path / "sheet.csv", "label": "kind", "k": 2}
    assert "coincide" not in tv.fit(images, batch_key="plate", **options).summary["verdict"]
    run = tv.fit(images, batch_key="day", **options)
    assert run.summary["verdict"].startswith("The batches coincide with kind")
    run.page = None
    run.save(tmp_path / "run")
    stored = tv.load(tmp_path / "run").embedding
    assert list(stored) == list(run.embedding)
    np.testing.assert_allclose(stored[["z1", "z2"]], run.embedding[["z1", "z2"]], atol=1e-6)
    with pytest.raises(InputError, match="path of a sample sheet"):
        tv.fit(images, **options | {"metadata": sheet})
