"""From what the user gave to the reader that understands it.

- Folders hold JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF, JPEG 2000, PNM or TGA files. The class is the first subfolder
  below the split. An image outside any class folder, or in `unlabelled`, `unlabeled` or `images`, has the label −1.
- A folder named `train` is a split when it stands alone or beside another split, and a class beside `bus` and `car`. A
  lone folder that only wraps the splits or the classes is passed through. Masks are not recognised, so beside a folder
  of them, give the folder of the images.
- A folder of both image files and arrays is read as whichever are more numerous.
- An npy file is N × H × W, or has its channels on the shorter of the second and the last axis. Its labels are `y.npy`
  beside `X.npy`, the file with `labels` in place of `images` or `data` in its name, or a shared `labels.npy`. An npz
  file's are its array `y`, `labels` or `targets`. Labels that are masks, or several to an image, are left out.
- The splits of arrays, IDX files and CIFAR's binary files come from their names. CIFAR-100 gives its fine labels.
- `torchvision:NAME` downloads to `TWOVIEWS_DATA`, by default `~/.cache/twoviews`. Only MNIST is tested, and no download
  is.
- CIFAR's Python version and arrays of Python objects are refused, because loading a pickle can run code.
  `torchvision:CIFAR10` unpickles only files whose checksums are the publisher's.

A source without splits is all "train", and "test" falls back on "val". Opening a folder decodes every file once, to
find the broken ones. Folders, npy and CIFAR files stream, and npz and IDX files are loaded whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from twoviews.core.errors import InputError, listing, warn
from twoviews.images.readers import _arrays, _folders, _named
from twoviews.images.readers._catalogue import Catalogue
from twoviews.images.readers._channel_files import list_channel_files
from twoviews.images.readers._decode import RULES

ImageSource = str | Path | np.ndarray | Tensor


def catalogue_of(
    source: ImageSource, channel_files: Sequence[str] = (), sheet: str | Path | None = None, rules: int = RULES
) -> Catalogue:
    """The images of a source. Arrays hold their channels already, so `channel_files` applies only to a folder."""
    catalogue = replace(_listed(source), rules=rules)
    if not isinstance(source, str | Path) or catalogue.arrays or str(source).startswith(_named.PREFIX):
        return catalogue
    path = Path(source).expanduser()
    root = path if path.is_dir() else path.parent
    if channel_files:
        return list_channel_files(root, catalogue.names, channel_files, sheet)
    return _folders.with_positions(catalogue, root) if rules > 1 else catalogue


def _listed(source: ImageSource) -> Catalogue:
    if isinstance(source, np.ndarray | Tensor):
        return _arrays.list_array(source.numpy(force=True) if isinstance(source, Tensor) else source)
    if str(source).startswith(_named.PREFIX):
        return _named.list_named(str(source).removeprefix(_named.PREFIX))
    path = Path(source).expanduser()
    if not path.exists():
        known = _named.known_name(str(source))
        remedy = f"For torchvision's dataset, write {_named.PREFIX}{known}." if known else "Check the path."
        raise InputError(f"{source} does not exist. {remedy}")
    if not path.is_dir():
        if _arrays.holds_arrays(path):
            return _arrays.list_arrays([path])
        if path.suffix.lower() in _folders.SUFFIXES:
            return _folders.list_files(path.parent, [path.name])
        raise InputError(f"{source} is not images. Give a folder (unpack an archive), or an IDX, npy or npz file.")
    arrays = sorted(filter(_arrays.holds_arrays, [*path.iterdir(), *path.glob("raw/*-ubyte*")]))
    names = sorted(_folders.image_files(path))
    # Some tools leave an array beside each picture, as Cellpose leaves a_seg.npy beside a.tif.
    stems = {Path(name).stem for name in names} if arrays else set()
    alone = [array for array in arrays if stems.isdisjoint((array.stem, array.stem.rpartition("_")[0]))]
    if len(names) > max(len(alone), 1) or (names and not arrays):
        if arrays:
            left = listing((array.name for array in arrays), most=4)
            warn(f"Reading the image files in {source}, and not {left}. To read an array, give its own path.")
        return _folders.list_files(path, names)
    if arrays:
        return _arrays.list_arrays(arrays)
    if (path / "data_batch_1").exists():
        raise InputError(f"{source} is CIFAR's Python version, whose pickles could run code. Use its binary version.")
    raise InputError(f"{source} holds no images. Give a folder of JPEG, PNG or TIFF files, or of CIFAR, IDX or npy.")
