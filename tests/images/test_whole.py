"""All of an image is read, as that image: its ends, its channels in their order, and each well by itself."""

import json
import struct

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from twoviews.core.errors import DataWarning, InputError
from twoviews.images import read_images

pytestmark = pytest.mark.filterwarnings("error::twoviews.core.errors.DataWarning")
STACKS = np.random.default_rng(0).integers(256, size=(3, 2, 4, 8, 10), dtype=np.uint8)  # wells × depth × channels


def pixels(source, **options):
    return read_images(source, **options).batch(slice(None)).numpy()


def test_oblong_images_of_mixed_sizes_keep_their_ends_and_their_proportions(tmp_path):
    for width in (200, 230, 260):
        image = np.full((80, width), 30, np.uint8)
        image[30:50, -22:-2] = 255
        Image.fromarray(image).save(tmp_path / f"{width}.png")
    assert read_images(tmp_path).shape == (1, 80, 230)
    for image in [*pixels(tmp_path)[:, 0], *pixels(tmp_path, size=115)[:, 0]]:
        rows, columns = np.nonzero(image > 140)
        assert abs(np.ptp(rows) - np.ptp(columns)) <= 1 and np.ptp(rows) >= 7
        assert image.min() == 30
    assert pixels(tmp_path, crop=True).max() == pixels(tmp_path, rules=1).max() == 30
    assert read_images(tmp_path, max_pixels=40 * 115).shape == (1, 40, 115)


def test_a_stack_has_the_same_channels_from_imagej_and_as_ome(tmp_path):
    stack = STACKS[0]
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "b.tif", stack.swapaxes(0, 1), ome=True, metadata={"axes": "CZYX"})
    assert np.array_equal(pixels(tmp_path), [stack.reshape(8, 8, 10)] * 2)
    assert np.array_equal(pixels(tmp_path, rules=1)[1], stack.swapaxes(0, 1).reshape(8, 8, 10))


@pytest.mark.parametrize("planes", [1, 2])
def test_each_well_of_an_ome_file_is_an_image(tmp_path, planes):
    (tmp_path / "treated").mkdir()
    with tifffile.TiffWriter(tmp_path / "treated" / "plate.tif", ome=True) as file:
        for name, well in zip(["A1", "A2", "../B1"], STACKS[:, 0, :planes], strict=True):
            file.write(well, photometric="minisblack", metadata={"axes": "CYX", "Name": name})
        file.write(STACKS[0, 0, 0, :4], metadata={"Name": "label"})
    images = read_images(tmp_path)
    assert images.names == [f"treated/plate.tif/{well}" for well in ("A1", "A2", "___B1")]
    assert (images.classes, images.labels.tolist(), len(set(images.index))) == (["treated"], [0, 0, 0], 3)
    assert np.array_equal(pixels(tmp_path, memory=0), STACKS[:, 0, :planes])
    assert read_images(tmp_path, rules=1).shape[0] == 3 * planes


def write_micro_manager(path, planes):
    """`planes` maps (channel, slice, frame, position) to 8 × 10 bytes. The layout is that of its "image file stack"."""
    summary = {"MicroManagerVersion": "2.0.1", "Prefix": "plate", "Frames": 1, "Slices": 2, "Channels": 4}
    text = json.dumps(summary | {"Positions": 3, "Width": 10, "Height": 8}).encode().ljust(256)
    first, body, index = 40 + len(text), b"", b""
    for number, (place, plane) in enumerate(planes.items(), 1):
        start = first + len(body)
        data = start + 2 + 9 * 12 + 4
        tags = {256: 10, 257: 8, 258: 8, 259: 1, 262: 1, 273: data, 278: 8, 279: 80}
        body += struct.pack("<H", 9) + b"".join(struct.pack("<HHII", tag, 4, 1, it) for tag, it in tags.items())
        body += struct.pack("<HHII", 51123, 2, len(text), 40) + struct.pack("<I", (data + 80) * (number < len(planes)))
        body += plane.tobytes()
        index += struct.pack("<5I", *place, start)
    head = struct.pack(
        "<2sHI8I", b"II", 42, first, 54773648, first + len(body), 483765892, 0, 99384722, 0, 2355492, 256
    )
    path.write_bytes(head + text + body + struct.pack("<2I", 3453623, len(planes)) + index)


@pytest.mark.parametrize("files", [[[0], [1], [2]], [[0, 1, 2]]], ids=["a file each", "one file"])
def test_each_position_of_micro_manager_is_an_image(tmp_path, files):
    for wells in files:
        planes = {(c, z, 0, well): STACKS[well, z, c] for c in range(4) for well in wells for z in range(2)}
        write_micro_manager(tmp_path / f"plate_MMStack_Pos{wells[0]}.ome.tif", planes)
    assert np.array_equal(pixels(tmp_path), STACKS.reshape(3, 8, 8, 10))


@pytest.mark.parametrize("line", [np.s_[..., 7], np.s_[..., 7, :], np.s_[..., 4:20, 0]])
def test_a_hot_line_takes_no_levels_from_a_dim_channel(line):
    rng = np.random.default_rng(0)
    images = np.stack([rng.integers(60_000, size=(6, 32, 32)), rng.integers(100, 300, size=(6, 32, 32))], 1)
    images[:, 1][line] = rng.integers(9900, 10_100, images[:, 1][line].shape)
    assert len(np.unique(pixels(images.astype(np.uint16))[:, 1])) == 200


def write_channels(root, name):
    """Three wells of four channels, in two classes. Returns the names, wells × channels."""
    names = [[name.format(kind="ab"[well > 0], well=well, c=c + 1) for c in range(4)] for well in range(3)]
    for well, channel in np.ndindex(3, 4):
        path = root / names[well][channel]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(STACKS[well, 0, channel]).save(path)
    return names


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("{kind}/row{well}_w{c}.png", "w1,w2,w3,w4"),
        ("{kind}/{well}_w{c}.tif", "_w?"),
        ("c{c}/{kind}/{well}.png", "c?/"),
    ],
)
def test_files_are_grouped_into_channels_by_their_names(tmp_path, name, given):
    names = write_channels(tmp_path, name)
    images = read_images(tmp_path, channel_files=given)
    assert np.array_equal(images.batch(slice(None)), STACKS[:, 0])
    assert (images.names, images.classes) == ([files[0] for files in names], ["a", "b"])
    (tmp_path / names[1][2]).unlink()
    with pytest.warns(DataWarning, match="no file for .*3"):
        assert np.array_equal(pixels(tmp_path, **json.loads(json.dumps(images.settings))), STACKS[::2, 0])


def test_files_are_grouped_into_channels_by_a_sheet(tmp_path):
    names = write_channels(tmp_path / "plate", "{kind}/{c}{well}.png")
    sheet = pd.DataFrame(names[::-1], columns=["DNA", "ER", "RNA", "Mito"])
    sheet["ER"] = "D:\\plate\\" + sheet["ER"].str.replace("/", "\\")
    sheet["DNA"] = sheet["DNA"].str[2:]
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    found = pixels(tmp_path / "plate", channel_files=["er", "DNA"], metadata=tmp_path / "sheet.csv")
    assert np.array_equal(found, STACKS[:, 0, [1, 0]])
    with pytest.raises(InputError, match="give the sheet"):
        read_images(tmp_path / "plate", channel_files=["ER", "DNA"])


def test_files_that_look_like_channels_are_not_read_apart_in_silence(tmp_path):
    write_channels(tmp_path, "well{well}-ch{c}.png")
    with pytest.warns(DataWarning, match="ch1,ch2,ch3,ch4"):
        assert len(read_images(tmp_path)) == 12
