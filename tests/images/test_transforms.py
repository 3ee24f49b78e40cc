import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from twoviews.core.errors import InputError
from twoviews.images import Corrupt, CorruptedDataset, corrupt, read_images


def test_the_transform_touches_only_images(small):
    sample = {"image": tv_tensors.Image(small[0]), "mask": tv_tensors.Mask(small[0, 0]), "label": 3}
    out = v2.Compose([Corrupt("contrast", 5)])(sample)
    assert isinstance(out["image"], tv_tensors.Image) and torch.equal(out["image"], corrupt(small[0], "contrast", 5))
    assert out["mask"] is sample["mask"] and out["label"] == 3
    assert isinstance(Corrupt("fog", 1)(v2.functional.to_pil_image(small[0])), Image.Image)
    assert (Corrupt("contrast", 5)(small.numpy()) == corrupt(small, "contrast", 5).numpy()).all()


def test_the_transform_picks_among_its_choices(small):
    torch.manual_seed(0)
    transform, image = Corrupt(["contrast", "pixelate"], [1, 5], p=0.7), small[3]
    expected = [image, *(corrupt(image, name, level) for name in ("contrast", "pixelate") for level in (1, 5))]
    assert {transform(image).numpy().tobytes() for _ in range(60)} == {one.numpy().tobytes() for one in expected}
    with pytest.raises(InputError, match="Did you mean 'fog'"):
        Corrupt("fogg", 1)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("batch_size", "workers"), [(1, 0), (5, 2)])
def test_the_dataset_ignores_order_and_workers(small, batch_size, workers):
    dataset = CorruptedDataset(TensorDataset(small, torch.arange(12)), "snow", 3, seed=4)
    images, rows = map(torch.cat, zip(*DataLoader(dataset, batch_size, True, num_workers=workers), strict=True))
    assert torch.equal(images[rows.argsort()], corrupt(small, "snow", 3, seed=4))


def test_folders_and_subsets_keep_their_noise(small, tmp_path):
    for number, image in enumerate(small[:4]):
        (tmp_path / "train" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        v2.functional.to_pil_image(image).save(tmp_path / f"train/{number % 2}/{number}.png")
    ours = CorruptedDataset(read_images(tmp_path, split="train"), "fog", 3)
    subset = Subset(datasets.ImageFolder(tmp_path / "train"), [3, 1])
    image, label = CorruptedDataset(subset, "fog", 3, transform=v2.PILToTensor())[0]
    assert torch.equal(image, ours[3][0]) and label == ours[3][1] == 1


def test_items_may_be_dicts_or_bare_images(small):
    expected = corrupt(small, "fog", 3, seed=0)[1]
    item = CorruptedDataset([{"image": image, "id": "a"} for image in small], "fog", 3)[1]
    assert torch.equal(item["image"], expected) and item["id"] == "a"
    assert torch.equal(CorruptedDataset(small, "fog", 3)[1], expected)
