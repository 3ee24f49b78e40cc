"""A contact sheet: one image under every corruption and severity."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from twoviews.images.corruptions import CORRUPTIONS, Corruption
from twoviews.images.corruptions._layouts import as_batch, to_pillow

_LEAST_SIDE, _GAP, _CAPTION, _ROWS = 128, 4, 24, 7


def contact_sheet(
    image: Tensor | Image.Image, names: Sequence[str] = CORRUPTIONS, *, seed: int = 0, resolution: int | None = None
) -> Image.Image:
    """The image, then a strip of severities 1 to 5 for each corruption that suits its channels.

    Of more than three channels, the first three are shown as red, green and blue. Small images are enlarged.

    >>> from PIL import Image
    >>> import twoviews as tv
    >>> from twoviews.images import contact_sheet
    >>> pixels, _ = tv.simulate.images(1)
    >>> sheet = contact_sheet(Image.fromarray(pixels[0]), ["fog", "motion_blur"])
    >>> sheet.save("sheet.png")
    >>> sheet.mode, sheet.size
    ('RGB', (676, 472))
    """
    clean = as_batch(image)[0][:1].cpu()
    strips = {"clean": [clean]}
    for name in names:
        if Corruption(name, 1).accepts(clean.shape[1]) or len(names) == 1:  # alone, it says why it cannot
            strips[f"{name}, 1 to 5"] = [Corruption(name, level, resolution)(clean, seed=seed) for level in range(1, 6)]

    zoom = -(-_LEAST_SIDE // max(clean.shape[2:]))
    height, width = zoom * clean.shape[2], zoom * clean.shape[3]
    across, down = max(5 * (width + _GAP), 200) + 4 * _GAP, height + _CAPTION + _GAP
    sheet = Image.new("RGB", (across * -(-len(strips) // _ROWS), down * min(len(strips), _ROWS) + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for place, (caption, tiles) in enumerate(strips.items()):
        left, top = place // _ROWS * across + 2 * _GAP, place % _ROWS * down + _GAP
        pen.text((left, top + 2), caption, "black", font)
        for step, tile in enumerate(tiles):
            picture = _shown(tile[0]).resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(picture, (left + step * (width + _GAP), top + _CAPTION))
    return sheet


def _shown(image: Tensor) -> Image.Image:
    image = (image * 255).round().byte() if image.is_floating_point() else image
    return to_pillow(image[[0, 1 % len(image), 2 % len(image)]])
