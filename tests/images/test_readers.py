import gzip
import json
import pickle
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from twoviews.core.errors import DataWarning, InputError
from twoviews.images import read_images

BYTES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
TWELVE = np.random.default_rng(1).integers(0, 4096, (5, 8, 10), np.uint16)


def write(folder, *names, size=(10, 8)):
    """Flat images, whose grey level is ten times their place among the names."""
    for place, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (10 * place,) * 3).save(folder / name, "PNG")


def pixels(images):
    return images.batch(slice(None)).numpy()


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize("memory", [2**30, 0])
def test_broken_files_are_reported_and_the_rest_stay_aligned(tmp_path, memory):
    write(tmp_path, "a/1.PNG", "a/3.JPG", "b/deep/é 5.png", "loose.png", "a/._1.png", ".cache/x.png", "__MACOSX/x.png")
    Image.fromarray(BYTES[0]).resize((300, 240)).save(tmp_path / "a/2.jpg")
    (tmp_path / "a/2.jpg").write_bytes((tmp_path / "a/2.jpg").read_bytes()[:2000])
    (tmp_path / "a/0.png").touch()
    (tmp_path / "b/4.tif").write_bytes(b"II*\0" + bytes(9))
    (tmp_path / "b/gone.png").symlink_to("nowhere")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "notes.txt").write_text("not an image")
    with pytest.warns(DataWarning, match="Skipped 4 of the 8 files.*a/2.jpg .image file is truncated"):
        images = read_images(tmp_path, memory=memory)
    assert images.names == ["a/1.PNG", "a/3.JPG", "b/deep/é 5.png", "loose.png"]
    assert set(images.skipped) == {"a/0.png", "a/2.jpg", "b/4.tif", "b/gone.png"}
    assert images.labels.tolist() == [0, 0, 1, -1] and images.classes == ["a", "b"]
    assert pixels(images)[:, 0, 0, 0].tolist() == [0, 10, 20, 30] and images.in_memory == bool(memory)
    some = pickle.loads(pickle.dumps(images.subset([3, 1])))
    assert some.names == ["loose.png", "a/3.JPG"] and some[1][0].max() == 10 and some.index[0] == images.index[3]


def test_every_mode_shows_its_colour(tmp_path):
    orange = Image.new("RGB", (8, 8), (255, 128, 0))
    orange.quantize().save(tmp_path / "0.gif")
    orange.quantize().save(tmp_path / "1.tif")
    orange.convert("CMYK").save(tmp_path / "2.jpg", quality=100)
    orange.convert("CMYK").save(tmp_path / "3.tif")
    orange.convert("RGBA").save(tmp_path / "4.tif")
    orange.save(tmp_path / "5.webp", lossless=True)
    Image.new("RGBA", (8, 8), (255, 0, 0, 127)).save(tmp_path / "6.png")
    Image.new("LA", (8, 8), (0, 0)).save(tmp_path / "7.png")
    Image.new("1", (8, 8), 1).save(tmp_path / "8.bmp")
    expected = [[255, 128, 0]] * 6 + [[255, 128, 128]] + [[255] * 3] * 2
    assert np.allclose(pixels(read_images(tmp_path))[..., 0, 0], expected, atol=1)
    assert pixels(read_images(tmp_path, channels=1))[0, :, 0, 0] == orange.convert("L").getpixel((0, 0))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(BYTES[0])).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert np.array_equal(pixels(read_images(tmp_path))[0], BYTES[0].transpose(2, 0, 1))


def test_mixed_sizes_are_cropped_at_the_centre_on_request(tmp_path):
    wide = np.zeros((20, 60), np.uint8)
    wide[:, 20:40] = 200
    Image.fromarray(wide).save(tmp_path / "wide.png")
    assert read_images(tmp_path, max_side=30).shape == (1, 10, 30)
    Image.fromarray(wide.T).resize((10, 30), Image.Resampling.NEAREST).save(tmp_path / "tall.png")
    images = read_images(tmp_path, crop=True)
    assert images.shape == (1, 15, 15) and (pixels(images) == 200).all()


@pytest.mark.parametrize(("channels", "height"), [(3, 1), (5, 4)])
def test_images_shrink_to_one_column_as_in_pillow(channels, height):
    planes = np.random.default_rng(0).integers(0, 256, (2, channels, 8 * height, 8), np.uint8)
    expected = [[Image.fromarray(plane).resize((1, height), Image.Resampling.BILINEAR) for plane in x] for x in planes]
    found = pixels(read_images(planes, size=(height, 1), channels=channels))
    assert np.abs(found - np.array(expected, int)).max() <= 1


def test_splits_share_classes_and_indices_ignore_other_files(tmp_path):
    write(tmp_path, "Train/cat/1.png", "Train/dog/1.png", "valid/dog/1.png")
    train, test = read_images(tmp_path, split="train"), read_images(tmp_path, split="test")
    assert train.splits == ("train", "val") and train.labels.tolist() == [0, 1] and test.labels.tolist() == [1]
    assert len({*train.index, *test.index}) == 3
    write(tmp_path, "Train/ant/1.png")
    assert np.array_equal(read_images(tmp_path / "Train").index[1:], train.index)


def test_a_class_may_be_called_train(tmp_path):
    write(tmp_path, "bus/1.png", "train/1.png")
    images = read_images(tmp_path, split="train")
    assert images.classes == ["bus", "train"] and images.splits == () and len(images) == 2
    with pytest.raises(InputError, match="no 'test' split"):
        read_images(tmp_path, split="test")


def pages(path, stack):
    for plane in stack:
        tifffile.imwrite(path, plane, append=True)


@pytest.mark.parametrize(
    ("channels", "save"),
    [
        (5, lambda path, x: tifffile.imwrite(path, x, imagej=True, metadata={"axes": "CYX"})),
        (5, lambda path, x: tifffile.imwrite(path, x, ome=True, compression="lzw", metadata={"axes": "CYX"})),
        (5, lambda path, x: tifffile.imwrite(path, x.transpose(1, 2, 0), photometric=1, planarconfig="contig")),
        (5, lambda path, x: tifffile.imwrite(path, x.transpose(1, 2, 0))),
        (2, pages),
        (4, lambda path, x: tifffile.imwrite(path, x.transpose(1, 2, 0), photometric="rgb")),
        (3, lambda path, x: tifffile.imwrite(path, x, photometric="rgb", planarconfig="separate", byteorder=">")),
        (1, lambda path, x: tifffile.imwrite(path, x[0].astype(np.float32) / 4095)),
        (1, lambda path, x: Image.fromarray(x[0]).save(path, "PNG")),
        (3, lambda path, x: path.write_bytes(imagecodecs.png_encode(x.transpose(1, 2, 0).copy()))),
    ],
    ids=["imagej", "ome-lzw", "samples", "channels-last", "pages", "four", "big-endian", "float", "png", "rgb-png"],
)
def test_twelve_bits_fill_the_scale(tmp_path, channels, save):
    save(tmp_path / "cell.tif", TWELVE[:channels])
    assert np.array_equal(pixels(read_images(tmp_path))[0], np.rint(TWELVE[:channels] / 4095 * 255))


def test_a_fourth_channel_is_kept_unless_it_is_plain_opacity(tmp_path):
    four = np.dstack([BYTES[0], BYTES[1, ..., 0]])
    tifffile.imwrite(tmp_path / "a.tif", four)
    assert np.array_equal(pixels(read_images(tmp_path))[0], four.transpose(2, 0, 1))
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([*TWELVE[:3], np.full((8, 10), 65535, np.uint16)]))
    assert np.array_equal(pixels(read_images(tmp_path))[0], np.rint(TWELVE[:3] / 4095 * 255))


def test_one_scale_serves_the_set_and_later_images(tmp_path):
    for name, value in [("bright", 4000), ("dim", 200)]:
        tifffile.imwrite(tmp_path / f"{name}.tif", np.full((8, 8), value, np.uint16))
    images = read_images(tmp_path)
    assert pixels(images)[:, 0, 0, 0].tolist() == [249, 12]
    assert pixels(read_images(tmp_path / "dim.tif", **json.loads(json.dumps(images.settings)))).max() == 12


def test_a_file_with_other_channels_is_skipped(tmp_path):
    for name, count in [("a", 5), ("b", 2), ("c", 5)]:
        tifffile.imwrite(tmp_path / f"{name}.tif", TWELVE[:count])
    with pytest.warns(DataWarning, match="b.tif .*2 channels where 5"):
        assert read_images(tmp_path).names == ["a.tif", "c.tif"]


@pytest.mark.parametrize("memory", [2**30, 0])
@pytest.mark.parametrize("array", [BYTES, BYTES.transpose(0, 3, 1, 2), BYTES / 255, BYTES.astype(">i4"), BYTES * 1.0])
def test_arrays_of_any_layout_and_type(tmp_path, array, memory):
    np.save(tmp_path / "X.npy", array)
    np.save(tmp_path / "y.npy", list("bbaabb"))
    images = read_images(tmp_path / "X.npy", memory=memory)
    assert np.array_equal(images.batch([4, 1]), BYTES[[4, 1]].transpose(0, 3, 1, 2))
    assert images.labels.tolist() == [1, 1, 0, 0, 1, 1] and images.index.tolist() == list(range(6))


@pytest.mark.parametrize("keys", ["x_train y_train x_test y_test", "train_images train_labels val_images val_labels"])
def test_npz_with_splits(tmp_path, keys):
    values = [BYTES[:4], np.array([[7], [3], [-1], [3]]), BYTES[4:], np.array([7, 7])]
    np.savez(tmp_path / "set.npz", **dict(zip(keys.split(), values, strict=True)))
    train, test = (read_images(tmp_path / "set.npz", split=split) for split in ("train", "test"))
    assert train.classes == ["3", "7"] and train.labels.tolist() == [1, 0, -1, 0] and test.labels.tolist() == [1, 1]
    assert np.array_equal(pixels(test), BYTES[4:].transpose(0, 3, 1, 2)) and not {*train.index} & {*test.index}


def test_a_limit_takes_a_scattered_sample_with_its_own_indices():
    images = read_images(torch.arange(200, dtype=torch.uint8).view(200, 1, 1), limit=20)
    assert pixels(images).ravel().tolist() == images.index.tolist() == sorted(images.index)
    assert len(images) == 20 and np.ptp(images.index) > 100


def test_idx_by_folder_and_by_torchvisions_name(tmp_path, monkeypatch):
    raw = tmp_path / "MNIST/raw"
    raw.mkdir(parents=True)
    for split, rows in [("train", slice(4)), ("t10k", slice(4, 6))]:
        (raw / f"{split}-images-idx3-ubyte").write_bytes(idx(BYTES[rows, ..., 0]))
        (raw / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(BYTES[rows, ..., 0])))
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(idx(np.arange(6, dtype=np.uint8)[rows]))
    monkeypatch.setenv("TWOVIEWS_DATA", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.MNIST.download", lambda self: None)
    for source in (tmp_path / "MNIST", "torchvision:mnist"):
        test = read_images(source, split="test")
        assert np.array_equal(pixels(test)[:, 0], BYTES[4:, ..., 0])
        assert test.labels.tolist() == [4, 5] and test.names == ["test/0", "test/1"]


def test_cifar_100_gives_its_fine_labels(tmp_path):
    (tmp_path / "train.bin").write_bytes(bytes([0, 1] + [9] * 1024 + [0] * 2048 + [1, 0] + [0] * 3072))
    (tmp_path / "fine_label_names.txt").write_text("apple\nbear\n")
    images = read_images(tmp_path)
    assert [images.classes[label] for label in images.labels] == ["bear", "apple"]
    assert pixels(images)[0, :, -1, -1].tolist() == [9, 0, 0]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.npy", lambda path: np.save(path, np.zeros((5, 784))), r"shape \(5, 784\)"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "Python objects"),
        ("a.npy", lambda path: np.save(path, np.full((2, 8, 8), np.nan)), "NaN"),
        ("a.npy", lambda path: np.save(path, BYTES[0]), "one colour image"),
        ("a.npy", lambda path: [np.save(path.with_stem(stem), TWELVE) for stem in "ab"], "one image or many"),
        ("a.npz", lambda path: np.savez(path, a=BYTES, b=BYTES), "Cannot tell which"),
        ("a.npz", lambda path: np.savez(path, x=BYTES, y=[1, 2]), "6 images, and labels of shape"),
        ("test_batch.bin", lambda path: path.write_bytes(bytes(4000)), "truncated"),
        ("data_batch_1", lambda path: path.touch(), "binary version"),
        ("a.png", lambda path: path.write_text("<html>"), "None of the images"),
        ("a.csv", lambda path: path.touch(), "holds no images"),
    ],
)
def test_unusable_sources_are_explained(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_images(tmp_path)


def test_mistyped_names_are_explained():
    with pytest.raises(InputError, match="write torchvision:CIFAR10"):
        read_images("cifar-10")
    with pytest.raises(InputError, match="Did you mean 'SVHN'"):
        read_images("torchvision:svnh")


def test_published_figures(data):
    cifar = read_images(data / "cifar-10-batches-bin", split="train", memory=0)
    assert cifar.labels[:8].tolist() == [6, 9, 9, 4, 1, 1, 2, 7] and cifar.classes[6] == "frog"
    totals = sum(batch.numpy().sum((0, 2, 3), np.uint64) for _, batch in cifar.batches(5000))
    assert totals / (50_000 * 1024 * 255) == pytest.approx([0.4914, 0.4822, 0.4465], abs=1e-4)
    assert np.bincount(read_images(data / "kmnist").labels).tolist() == [1000] * 10


@pytest.mark.parametrize(
    ("folders", "labels", "splits"),
    [
        ("bullet_train bus car cat test_tube", "bullet_train bus car cat test_tube", ()),
        ("pets/cat pets/dog", "cat dog", ()),
        ("images/cat images/dog", "cat dog", ()),
        ("zip/pets/test/dog zip/pets/train/cat", "dog cat", ("train", "test")),
        ("seg_test/seg_test/dog seg_train/seg_train/cat", "dog cat", ("train", "test")),
        ("test/test train/train", "- -", ("train", "test")),
        ("test/bus/2020 train/bus train/train", "bus bus train", ("train", "test")),
        ("unlabelled/monday unlabelled/tuesday", "- -", ()),
        ("cat", "cat", ()),
    ],
)
def test_classes_and_splits_of_folders_as_they_are_unpacked(tmp_path, folders, labels, splits):
    write(tmp_path, *(f"{folder}/1.png" for folder in folders.split()))
    images = read_images(tmp_path)
    assert [[*images.classes, "-"][label] for label in images.labels] == labels.split() and images.splits == splits


def test_a_folder_beside_a_wrapper_changes_no_index(tmp_path):
    write(tmp_path, "pets/train/cat/1.png", "pets/test/cat/1.png")
    before = read_images(tmp_path).index
    write(tmp_path, "zoo/1.png")
    assert np.array_equal(read_images(tmp_path).index[:2], before) and before[0] != before[1]


def test_pictures_with_an_array_beside_each_are_read(tmp_path):
    write(tmp_path, "a.png", "b.png")
    for name in ("a_seg", "b_seg"):
        np.save(tmp_path / name, {"masks": 0})
    with pytest.warns(DataWarning, match="not a_seg.npy, b_seg.npy"):
        assert read_images(tmp_path).names == ["a.png", "b.png"]


@pytest.mark.parametrize(
    ("images", "labels", "other"),
    [
        ("X", "Y", "y_test"),
        ("fog", "labels", "snow_labels"),
        ("train_data", "train_labels", "labels"),
        ("x2", "y2", "y"),
    ],
)
def test_labels_are_found_beside_their_images(tmp_path, images, labels, other):
    for name, array in {images: BYTES, labels: np.arange(6) % 2, other: np.zeros(6, int)}.items():
        np.save(tmp_path / name, array)
    assert read_images(tmp_path).labels.tolist() == [0, 1] * 3


def test_class_names_and_masks_are_not_taken_for_labels(tmp_path):
    np.savez(tmp_path / "named", images=BYTES, target_names=["a", "b"], target=np.arange(6) % 2)
    assert read_images(tmp_path / "named.npz").labels.tolist() == [0, 1] * 3
    np.savez(tmp_path / "masked", x=BYTES, y=BYTES[..., 0] > 99)
    with pytest.warns(DataWarning, match="not one class an image"):
        assert read_images(tmp_path / "masked.npz").labels.tolist() == [-1] * 6


def test_images_brighter_than_a_given_range_get_a_warning():
    with pytest.warns(DataWarning, match="0 to 1023, which clips about 7[0-9]%"):
        read_images(TWELVE, value_range=(0, 1023))


def test_a_limit_must_be_whole():
    with pytest.raises(InputError, match="whole number"):
        read_images(BYTES, limit=0.5 * len(BYTES))


def test_each_file_of_a_split_ome_tiff_is_its_own_image(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1"><UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(5)
    )
    for t, plane in enumerate(TWELVE):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image><Pixels DimensionOrder="XYCZT" Type="uint16" '
            f'SizeX="10" SizeY="8" SizeC="1" SizeZ="1" SizeT="5">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{t}.ome.tif", plane, description=description, metadata=None)
    assert tifffile.imread(tmp_path / "0.ome.tif").shape == TWELVE.shape
    assert np.array_equal(pixels(read_images(tmp_path)), np.rint(TWELVE[:, None] / 4095 * 255))
