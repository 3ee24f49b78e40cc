"""The corruptions as a torchvision transform and as a wrapper round a dataset."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from twoviews.core.errors import InputError
from twoviews.images.corruptions import Corruption
from twoviews.images.readers import ImageSet
from twoviews.images.readers._folders import list_files


class Corrupt(v2.Transform):
    """Fresh corruption at every call, for an image or a batch. Put it before normalisation.

    Given several names or severities, each call picks one pair. It acts with probability `p`.
    Masks, boxes and labels pass through unchanged.

    >>> import torch
    >>> from torchvision.transforms import v2
    >>> from twoviews.images import Corrupt
    >>> transform = v2.Compose([v2.Resize(32), Corrupt(["gaussian_noise", "shot_noise"], [1, 2, 3])])
    >>> grey = torch.full((3, 64, 64), 128, dtype=torch.uint8)
    >>> first, second = transform(grey), transform(grey)
    >>> first.shape, torch.equal(first, second)
    (torch.Size([3, 32, 32]), False)
    """

    _transformed_types = (tv_tensors.Image, Image.Image, lambda value: type(value) is Tensor)

    def __init__(
        self, name: str | Sequence[str], severity: int | Sequence[int], *, p: float = 1.0, resolution: int | None = None
    ) -> None:
        super().__init__()
        self.name, self.severity, self.p, self.resolution = name, severity, p, resolution
        names, severities = np.atleast_1d(name).tolist(), np.atleast_1d(severity).tolist()
        self._choices = [Corruption(one, level, resolution) for one in names for level in severities]
        if not self._choices:
            raise InputError("Give at least one corruption and one severity.")
        if not 0 <= p <= 1:
            raise InputError(f"The probability p must lie in [0, 1], and is {p}.")

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], np.ndarray):  # which torchvision would pass through
            return self.transform(inputs[0], self.make_params([]))
        return super().forward(*inputs)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        acts = self.p == 1 or torch.rand(()) < self.p
        return {"corruption": self._choices[int(torch.randint(len(self._choices), ()))] if acts else None}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        out = params["corruption"](inpt) if params["corruption"] else inpt
        return tv_tensors.wrap(out, like=inpt) if isinstance(inpt, tv_tensors.Image) else out


class CorruptedDataset(Dataset):
    """A dataset whose every image is corrupted in the same way at each load, and then passed to `transform`.

    An item is an image, a tuple or list that starts with one, or a dict with the key "image". Its index is its place
    in the dataset, or for an ImageSet or an ImageFolder comes from its path. A Subset keeps its images' indices.

    >>> import torch
    >>> import twoviews as tv
    >>> from twoviews.images import CorruptedDataset, read_images
    >>> clean = read_images(tv.simulate.images(8)[0])
    >>> foggy = CorruptedDataset(clean, "fog", 4)
    >>> torch.equal(foggy[3][0], clean[3][0]), torch.equal(foggy[3][0], foggy[3][0])
    (False, True)
    """

    def __init__(
        self,
        dataset: Any,
        name: str,
        severity: int,
        *,
        seed: int = 0,
        resolution: int | None = None,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        self.dataset, self.corruption = dataset, Corruption(name, severity, resolution)
        self.seed, self.transform, self.index = seed, transform, _index_of(dataset)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> Any:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: list[int]) -> list[Any]:
        """What a DataLoader calls: tensors of one shape are corrupted as a batch."""
        items, index = [self.dataset[row] for row in rows], self.index[rows]
        images = [_image_of(item) for item in items]
        if all(type(image) is Tensor and image.ndim == 3 and image.shape == images[0].shape for image in images):
            images = list(self.corruption(torch.stack(images), seed=self.seed, index=index))
        else:
            images = [self.corruption(image, seed=self.seed, index=i) for image, i in zip(images, index, strict=True)]
        if self.transform is not None:
            images = [self.transform(image) for image in images]
        return [_with_image(item, image) for item, image in zip(items, images, strict=True)]


def _index_of(dataset: Any) -> np.ndarray:
    if isinstance(dataset, ImageSet):
        return dataset.index
    if isinstance(dataset, torch.utils.data.Subset):
        return _index_of(dataset.dataset)[np.asarray(dataset.indices)]
    if isinstance(dataset, datasets.DatasetFolder):
        root = Path(dataset.root)
        if all(Path(path).is_relative_to(root) for path, _ in dataset.samples[:1]):
            return list_files(root, [Path(path).relative_to(root).as_posix() for path, _ in dataset.samples]).index
    return np.arange(len(dataset))


def _image_of(item: Any) -> Any:
    if isinstance(item, dict):
        if "image" not in item:
            raise InputError(f"An item that is a dict needs the key 'image', and this has {list(item)}.")
        return item["image"]
    return item[0] if isinstance(item, tuple | list) else item


def _with_image(item: Any, image: Any) -> Any:
    if isinstance(item, dict):
        return item | {"image": image}
    return (image, *item[1:]) if isinstance(item, tuple | list) else image
