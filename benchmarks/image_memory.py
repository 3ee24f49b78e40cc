"""Peak memory of corrupting, and of streaming, folders of growing size. It should not grow with them.

Streaming 8,000 photographs takes about the same memory as 200.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from protocols import data_path

STREAM = """
import sys
from twoviews.images import corrupt, read_images
images = read_images(sys.argv[1], size=224, memory=0)
for rows, batch in images.batches(64):
    corrupt(batch, "contrast", 3, seed=0, index=images.index[rows])
"""
COPY = """
import sys
from twoviews.cli import main
main(["corrupt", sys.argv[1], "--corruption", "contrast:3", "--keep-format", "--out", sys.argv[1] + "-copy"])
"""


def peak_megabytes(program, folder):
    child = subprocess.Popen([sys.executable, "-c", program, folder], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


if __name__ == "__main__":
    photos = sorted(data_path("flower_photos").resolve().glob("*/*.jpg"))
    for count in (200, 8000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "photos")
            folder.mkdir()
            for number in range(count):
                (folder / f"{number}.jpg").symlink_to(photos[number % len(photos)])
            copy, stream = peak_megabytes(COPY, folder), peak_megabytes(STREAM, folder)
        pixels = count * 3 * 224 * 224 / 2**20
        print(f"{count:,} images ({pixels:,.0f} MB at 224 px): copy {copy:.0f} MB, stream {stream:.0f} MB")
