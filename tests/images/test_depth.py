"""Files as microscopes and satellites write them: many bits, many pages, and marks for no data."""

import json
import threading
import time

import numpy as np
import pytest
import tifffile

from twoviews.core.errors import DataWarning, InputError
from twoviews.images import read_images
from twoviews.images.readers import _pixels

pytestmark = pytest.mark.filterwarnings("error::twoviews.core.errors.DataWarning")
NOISE = np.random.default_rng(0).uniform(size=(6, 2, 32, 32))
TWO = (NOISE * np.array([60_000, 200])[:, None, None] + np.array([0, 100])[:, None, None]).astype(np.uint16)


def saved(folder, images, **options):
    for place, image in enumerate(images):
        tifffile.imwrite(folder / f"{place}.tif", image, **options)
    return folder


def pixels(source, **options):
    return read_images(source, **options).batch(slice(None)).numpy()


@pytest.mark.parametrize("as_files", [True, False])
def test_a_dim_channel_gets_its_own_range_which_later_images_keep(tmp_path, as_files):
    images = read_images(saved(tmp_path, TWO) if as_files else TWO)
    settings = json.loads(json.dumps(images.settings))
    assert settings["value_range"] == [[0, 65535], [100, 299]]
    expected = np.stack([TWO[:, 0] / 65535, (TWO[:, 1] - 100) / 199], 1) * 255
    np.testing.assert_allclose(images.batch(slice(None)), expected, atol=0.501)
    dimmer = np.minimum(TWO[:1], 200)
    assert pixels(dimmer, **settings).max((0, 2, 3)).tolist() == [1, 128]
    with pytest.warns(DataWarning, match=r"fewer than 8 of 256 levels in channel 1 \(.*0 to 65535\)\. Rescale"):
        read_images(TWO // np.uint16([100, 1])[:, None, None], **settings)
    with pytest.warns(DataWarning, match="levels in channel 2"):
        assert len(np.unique(pixels(TWO, value_range="shared")[:, 1])) == 2
    with pytest.warns(DataWarning, match="reach 50, .* to black"):
        read_images(TWO // 2, **settings)
    assert np.array_equal(pixels(TWO, **settings), images.batch(slice(None)))


def test_a_speck_that_flattens_a_dim_channel_is_named():
    images = np.concatenate([TWO, TWO])
    images[0, 1, 3:5, 3:5] = [[40_000, 41_000], [42_000, 43_000]]
    with pytest.warns(DataWarning, match=r"in channel 2 \(values of 10\d to 29\d, range 0 to 65535\). Remove"):
        read_images(images)


def test_later_images_with_small_bright_cells_or_of_8_bits_get_a_warning():
    settings, brighter = read_images(TWO).settings, TWO.copy()
    brighter[:, 1, 4:8, 4:8] = 2000 + np.arange(16).reshape(4, 4) * 100
    with pytest.warns(DataWarning, match="reach 3500, .* clips parts of over a tenth of them to white"):
        read_images(brighter, **settings)
    with pytest.warns(DataWarning, match="have 8 bits, so they are read as they are"):
        read_images((TWO >> 8).astype(np.uint8), **settings)


@pytest.mark.parametrize("mark", [None, -9999, -32768, np.finfo(np.float32).min, np.nan, np.inf, 0, 9999, -1])
@pytest.mark.parametrize(("low", "high"), [(290, 300), (-0.01, 0.03)])
def test_the_range_is_that_of_the_real_values(tmp_path, mark, low, high):
    images = (low + (high - low) * NOISE[:, 0]).astype(np.float32)
    if mark is not None:
        images[1:, :10] = mark
        tifffile.imwrite(tmp_path / "blank.tif", np.full_like(images[0], mark))
    found = pixels(saved(tmp_path, images))[:6, 0, 10:]
    assert len(np.unique(found)) > 200
    assert np.corrcoef(found.ravel(), NOISE[:, 0, 10:].ravel())[0, 1] > 0.9999


@pytest.mark.parametrize(("mark", "dtype"), [(-9999, np.int16), (np.nan, np.float32)])
def test_a_tile_with_no_data_at_all_is_black_and_spoils_nothing(tmp_path, mark, dtype):
    images = (3000 * NOISE[:, 0]).astype(dtype)
    images[0], images[1, :5] = mark, mark
    found = pixels(saved(tmp_path, images))[:, 0]
    np.testing.assert_allclose(found, np.fmax(images, 0) / 4095 * 255, atol=0.501)


@pytest.mark.parametrize("dtype", [np.uint32, np.float64])
def test_small_differences_on_a_large_offset_are_kept(dtype):
    assert pixels((10**9 + np.arange(256)).astype(dtype).reshape(1, 16, 16)).ravel().tolist() == list(range(256))


def test_a_dim_channel_keeps_its_range_when_channels_names_the_last_axis(tmp_path):
    many = TWO[:, [0] * 15 + [1]]
    assert np.array_equal(pixels(saved(tmp_path, many.transpose(0, 2, 3, 1)), channels=16), pixels(many))


def test_a_thumbnail_before_the_image_is_passed_over(tmp_path):
    image = (255 * NOISE[0, 0]).astype(np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(image[::4, ::4], subfiletype=1, metadata=None)
        file.write(image, metadata=None)
    assert np.array_equal(pixels(tmp_path)[0, 0], image)


def test_pages_of_another_type_are_not_dropped_silently(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write((60_000 * NOISE[0, 0]).astype(np.uint16))
        file.write(NOISE[0, 0].astype(np.float32))
    with pytest.warns(DataWarning, match="pages of several types"):
        assert pixels(tmp_path).shape[1] == 1


def test_hot_pixels_are_left_out_of_the_range_and_small_spots_are_not():
    images = (100 + 900 * NOISE[:, 0]).astype(np.uint16)
    images[:, 3, 3], images[0, 9, 20] = 65535, 40_000
    assert len(np.unique(pixels(images))) > 50
    field = np.tile(images[1:, 4:, 4:], (1, 3, 3))
    field[0, 0, 0] = 65535
    with pytest.warns(DataWarning, match="nearly black"):
        read_images(field, value_range="shared")
    images[2, 20:22, 20:22], images[3, 20:22, 20:22] = 30_000, 15_000
    assert pixels(images)[2:4, 0, 20, 20] == pytest.approx([117, 58], abs=1)


def test_a_page_is_a_channel_unless_the_last_axis_is_far_the_shortest(tmp_path):
    stack = np.random.default_rng(0).integers(256, size=(40, 32, 24), dtype=np.uint8)
    assert np.array_equal(pixels(saved(tmp_path, [stack]))[0], stack)
    assert np.array_equal(pixels(tmp_path, channels=24)[0], stack.transpose(2, 0, 1))
    assert np.array_equal(pixels(saved(tmp_path, [stack[..., :10]]))[0], stack[..., :10].transpose(2, 0, 1))


def test_signed_bytes_keep_their_order(tmp_path):
    ramp = np.arange(-128, 128).astype(np.int8).reshape(16, 16)
    assert pixels(saved(tmp_path, [ramp])).ravel().tolist() == list(range(256))


def test_each_page_of_a_palette_tiff_shows_its_colours(tmp_path):
    rng = np.random.default_rng(0)
    indices, palettes = rng.integers(256, size=(2, 8, 10), dtype=np.uint8), rng.integers(256, size=(2, 3, 256))
    for page, palette in zip(indices, palettes, strict=True):
        tifffile.imwrite(tmp_path / "a.tif", page, colormap=(257 * palette).astype(np.uint16), append=True)
    assert np.array_equal(pixels(tmp_path)[0], [*palettes[0][:, indices[0]], *palettes[1][:, indices[1]]])
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=(257 * palettes[0]).astype(np.uint16), imagej=True)
    assert np.array_equal(pixels(tmp_path)[0], indices)


@pytest.mark.parametrize("sampled", [False, True])
def test_a_tiff_is_decoded_once(tmp_path, monkeypatch, sampled):
    saved(tmp_path, [*TWO, *TWO, *TWO, *TWO], compression="zlib")
    calls, asarray = [], tifffile.TiffFile.asarray
    monkeypatch.setattr(tifffile.TiffFile, "asarray", lambda *a, **k: calls.append(1) or asarray(*a, **k))
    monkeypatch.setattr(_pixels, "thread_count", lambda: 1)
    if sampled:
        monkeypatch.setattr(_pixels, "SAMPLE_BYTES", 0)
        monkeypatch.setattr(_pixels, "SAMPLE_IMAGES", 4)
    assert len(read_images(tmp_path, size=4, memory=4 * TWO[0].nbytes if sampled else 2**30)) == len(calls) == 24


@pytest.mark.parametrize("wrong", [(5, 5), (1, 2, 3), [(0, 1), (2, 1)], "own", (0, np.inf)])
def test_a_wrong_range_is_refused(wrong):
    with pytest.raises(InputError, match="black < white"):
        read_images(TWO, value_range=wrong)


def test_under_torchrun_a_rank_decodes_on_its_share_of_the_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert _pixels.thread_count() == 4


def test_of_several_readers_one_downloads(tmp_path, monkeypatch):
    from PIL import Image

    downloads = []

    class Dataset(list):
        def __init__(self, root, download):
            if not (tmp_path / "files").exists():
                downloads.append(root)
                time.sleep(0.2)
                (tmp_path / "files").touch()
            super().__init__([(Image.new("L", (4, 4)), 0)])

    monkeypatch.setenv("TWOVIEWS_DATA", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.EuroSAT", Dataset)
    readers = [threading.Thread(target=read_images, args=["torchvision:EuroSAT"]) for _ in range(3)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join()
    assert len(downloads) == 1
