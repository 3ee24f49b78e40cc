import json

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from twoviews.images import corrupt, read_images

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)


@pytest.fixture
def folder(tmp_path):
    for name in ("train/cat/a.JPG", "train/dog/b.bmp", "train/dog/b.png", "test/cat/a.JPG"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / "in" / name)
    return tmp_path / "in"


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_the_copy_is_what_the_library_gives(cli, folder, tmp_path):
    clean = read_images(folder)
    (folder / "train/cat/broken.png").write_text("no")
    result = cli("corrupt", folder, "--corruption", "fog:4", "--seed", 3, "--out", tmp_path / "out", "--json")
    summary = json.loads(result.out)
    assert summary["images"] == 4 and list(summary["skipped"]) == ["train/cat/broken.png"] and "broken" in result.err
    copy = read_images(tmp_path / "out")
    assert copy.names == ["test/cat/a.png", "train/cat/a.png", "train/dog/b.bmp.png", "train/dog/b.png"]
    assert torch.equal(copy.batch(slice(4)), corrupt(clean.batch(slice(4)), "fog", 4, seed=3, index=clean.index))


def test_adding_a_file_changes_no_other(cli, folder, tmp_path):
    command = ("corrupt", folder, "--corruption", "snow:2", "--keep-format", "--out", tmp_path / "out")
    cli(*command)
    before = files(tmp_path / "out")
    assert before.keys() == files(folder).keys()
    Image.new("L", (9, 30)).save(folder / "train/cat/0.png")
    assert "--overwrite" in cli(*command).err
    cli(*command, "--overwrite")
    assert before.items() < files(tmp_path / "out").items()
    assert read_images(tmp_path / "out/train/cat/0.png").shape == (1, 30, 9)


def test_arrays_become_class_folders_and_stacks_stay_stacks(cli, tmp_path):
    stacks = np.random.default_rng(0).integers(0, 4096, (2, 5, 16, 16), np.uint16)
    np.savez(tmp_path / "cells.npz", x=stacks, y=["../a", "b"])
    cli("corrupt", tmp_path / "cells.npz", "--corruption", "contrast:1", "--out", tmp_path / "out")
    assert sorted(files(tmp_path / "out")) == ["___a/0.tif", "b/1.tif"]
    expected = corrupt(read_images(stacks).batch([1]), "contrast", 1)[0]
    assert np.array_equal(tifffile.imread(tmp_path / "out/b/1.tif"), expected)
    refused = cli("corrupt", tmp_path / "cells.npz", "--corruption", "snow:1", "--out", tmp_path / "snow")
    assert "needs colour" in refused.err and not (tmp_path / "snow").exists()


def test_the_sheet_shows_each_severity(cli, folder, tmp_path):
    assert cli("corrupt", folder / "train/dog/b.png", "--sheet", "--out", tmp_path / "sheet.png").status == 0
    sheet = np.array(Image.open(tmp_path / "sheet.png"))
    for name, severity in [("gaussian_noise", 1), ("saturate", 5)]:
        row = corrupt(PIXELS, name, severity, seed=0)[7].repeat(6, 0)
        assert row.tobytes() in sheet.tobytes()


@pytest.mark.parametrize(
    ("arguments", "out", "message"),
    [
        (["--corruption", "blur:2"], "out", "'defocus_blur' or 'glass_blur'"),
        (["--corruption", "fog:9"], "out", "from 1 to 5, and is 9"),
        ([], "out", "--corruption NAME:SEVERITY"),
        (["--sheet"], "out", "must end in .png"),
        (["--corruption", "fog:1", "--overwrite"], ".", "overlap"),
        (["--corruption", "fog:1"], "in/foggy", "overlap"),
    ],
)
def test_mistakes_write_nothing(cli, folder, tmp_path, arguments, out, message):
    before = files(tmp_path)
    result = cli("corrupt", folder, *arguments, "--out", tmp_path / out)
    assert result.status == 2 and message in result.err and files(tmp_path) == before


def test_a_hot_pixel_gets_a_warning_and_the_range_mends_it(cli, tmp_path):
    field = np.full((64, 64), 800, np.uint16)
    field[0, 0] = 65535
    tifffile.imwrite(tmp_path / "hot.tif", field)
    command = ("corrupt", tmp_path / "hot.tif", "--corruption", "pixelate:1", "--out", tmp_path / "out", "--overwrite")
    assert "nearly black" in cli(*command).err
    assert "Warning" not in cli(*command, "--value-range", 0, 1020).err
    assert np.median(Image.open(tmp_path / "out/hot.png")) == 200


def test_a_folder_of_other_things_is_never_replaced(cli, folder, tmp_path):
    (tmp_path / "work/thesis").mkdir(parents=True)
    (tmp_path / "work/thesis/draft.tex").write_text("mine")
    result = cli("corrupt", folder, "--corruption", "fog:1", "--out", tmp_path / "work", "--overwrite")
    assert result.status == 2 and files(tmp_path / "work") == {"thesis/draft.tex": b"mine"}


def test_a_format_that_cannot_be_written_becomes_png(cli, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "phone.HEIC", "JPEG")
    cli("corrupt", tmp_path / "phone.HEIC", "--corruption", "fog:1", "--keep-format", "--out", tmp_path / "out")
    assert list(files(tmp_path / "out")) == ["phone.png"]


def test_a_sheet_of_one_corruption_says_when_it_needs_colour(cli, tmp_path):
    np.save(tmp_path / "stacks.npy", np.zeros((1, 5, 16, 16), np.uint8))
    result = cli("corrupt", tmp_path / "stacks.npy", "--sheet", "--corruption", "snow", "--out", tmp_path / "a.png")
    assert result.status == 2 and "needs colour" in result.err
