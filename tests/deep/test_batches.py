import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from twoviews.images import corrupt, read_images

WHOLE = {"crop_scale": [1.0, 1.0], "crop_ratio": [1.0, 1.0], "flip": 0.0, "jitter": 0.0, "grey": 0.0}


def levels(view, encoder):
    """Back on the scale of 0 to 255."""
    mean, std = torch.tensor([encoder.mean, encoder.std])[..., None, None]
    return 255 * (view * std + mean)


def numbered(count):
    """Image i is all of the grey 10 i."""
    return np.tile(10 * np.arange(count, dtype=np.uint8)[:, None, None], (1, 8, 8))


def seen(made, batch):
    """images × views: which numbered image each view is of."""
    views = [levels(view, made.batches.encoder).mean((1, 2, 3)) for view in batch.views]
    return (torch.stack(views, 1) / 10).round().int().numpy()


def test_each_epoch_sees_every_image_once_in_another_order(trainer):
    made = trainer(numbered(12), batch_size=4, augment=WHOLE)
    first, second = np.concatenate([seen(made, batch)[:, 0] for batch in made.batches.steps(0, 6)]).reshape(2, 12)
    assert sorted(first) == sorted(second) == list(range(12))
    assert (first != second).any()


def test_replicates_serve_as_views(trainer, tmp_path):
    items = [*"abcabcbcc", "", ""]
    (tmp_path / "sheet.csv").write_text("image,item\n" + "".join(f"{row},{item}\n" for row, item in enumerate(items)))
    made = trainer(numbered(11), metadata=tmp_path / "sheet.csv", replicates="item", views=2, augment=WHOLE)
    pairs = {tuple(pair) for batch in made.batches.steps(0, 120) for pair in seen(made, batch).tolist()}
    alike = {(i, j) for i in range(9) for j in range(9) if i != j and items[i] == items[j]}
    assert pairs == alike | {(9, 9), (10, 10)}


def test_only_the_supervised_method_leaves_out_images_without_labels(trainer, photos, tmp_path):
    some = shutil.copytree(photos / "train", tmp_path / "some")
    for path in sorted(some.glob("*/*.png"))[::3]:
        path.rename(some / path.name)
    labels = {
        method: next(trainer(some, method=method).batches.steps(0, 1)).labels for method in ("supervised", "byol")
    }
    assert (labels["supervised"] + 1).bincount().tolist() == [0, 16, 16]
    assert (labels["byol"] + 1).bincount().tolist() == [16, 16, 16]


def test_the_corruption_is_that_of_the_dataset_whatever_the_seed(trainer, photos):
    images = read_images(photos, split="train")
    expected = corrupt(images.batch(slice(None)), "fog", 4, seed=0, index=images.index)
    data = trainer(corruption="fog:4", seed=5).batches.data
    for rows in (np.array([7, 3, 7]), np.arange(48)):
        assert torch.equal(data.batch(rows), expected[rows])


def test_injected_noise_is_fresh_in_each_view_and_step_but_not_in_the_target(trainer):
    made = trainer(np.full((4, 16, 16), 128, np.uint8), inject="gaussian_noise:2", augment=WHOLE)
    first, second = made.batches.steps(0, 2)
    noises = torch.stack([*first.views, *second.views]).flatten(0, 1).flatten(1)
    assert (torch.corrcoef(noises) - torch.eye(32)).abs().max() < 0.6
    assert first.plain().std() < 1e-3 * noises.std()


def test_the_users_frames_are_added_without_their_offset(trainer, tmp_path):
    frames = np.full((2, 8, 8), 20, np.uint8)
    frames[0, 2, 3] = frames[1, 5, 5] = 84  # a hot pixel each, which makes their mean level 21
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    made = trainer(np.full((8, 8, 8), 100, np.uint8), inject=f"from:{tmp_path}", augment=WHOLE, view_size=8)
    views = levels(torch.cat(next(made.batches.steps(0, 1)).views), made.batches.encoder).round().byte()
    assert views.unique(dim=0)[:, 0].tolist() == (frames[::-1] + 79).tolist()


def test_a_streamed_set_gives_the_same_batches(trainer, photos):
    made = trainer(batch_size=8)
    held = [batch.views for batch in made.batches.steps(5, 8)]
    made.batches.data.images = read_images(photos, split="train", memory=0)
    torch.testing.assert_close([batch.views for batch in made.batches.steps(5, 8)], held, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_crops_of_long_images_keep_their_proportions(trainer, shape):
    view = trainer(np.zeros((2, *shape), np.uint8)).batches.views[0]
    assert view.size == (shape[0] // 2, shape[1] // 2)
    assert np.sqrt(np.prod(view.crop_ratio)) == pytest.approx(shape[1] / shape[0])


@pytest.mark.parametrize(("black", "white", "offset"), [(2000, 4000, 500), (0, 1, 0), (290, 300, 280)])
def test_frames_darker_than_the_images_black_keep_their_noise(trainer, tmp_path, black, white, offset):
    noise = np.random.default_rng(0).normal(0, 10, (1, 8, 8))  # in levels of 0 to 255
    np.save(tmp_path / "dark.npy", (offset + noise * (white - black) / 255).astype(np.float32))
    images = np.full((2, 8, 8), (black + white) / 2, np.float32)
    made = trainer(images, inject=f"from:{tmp_path}/dark.npy", value_range=[black, white], augment=WHOLE, view_size=8)
    view = levels(next(made.batches.steps(0, 1)).views[0], made.batches.encoder)[0]
    np.testing.assert_allclose(view, 128 + noise - noise.mean(), atol=1)


def test_images_that_are_kept_on_the_device_are_the_corrupted_ones(trainer):
    data, rows, cpu = trainer(corruption="fog:3").batches.data, np.array([5, 0, 47, 5]), torch.device("cpu")
    expected = data.batch(rows)
    data.keep_on(cpu)
    assert torch.equal(data.batch_on(cpu, rows), expected)
