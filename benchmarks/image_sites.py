"""Accuracy at a site that the classifier never saw: a linear probe's, then that of nearest neighbours, in percent.

The images are office.tar (Gong et al. 2012) and wbc.tar (Zheng et al. 2018) in TWOVIEWS_DATA/images. Sites count
equally, and no map or network sees a label. The errors are those of other images from the same sites.

    python benchmarks/image_sites.py FOLDER [--sets wbc] [--train STEPS]
"""

import argparse
import tarfile
from pathlib import Path

import numpy as np
from protocols import data_path

import twoviews as tv
from twoviews.deep.sheet import describe_set, design_of, label_numbers
from twoviews.evaluate.held_out import CLASSIFIERS, choose_protocol, hits
from twoviews.evaluate.mixing import mixing
from twoviews.images import read_images

ENCODERS = ("dinov2-small", "resnet18")
MICROSCOPY = {"preset": "microscopy"}
FITS = {
    "office": {"--batch-key": {}},
    "wbc": {"--batch-key": {}, "with --preset microscopy": MICROSCOPY, "with --pool centre": {"pool": "centre"}},
}
TRAININGS = {
    "without the sites": {},
    "--batch-key": {"batch_key": "site"},
    "and --inject batches": {"batch_key": "site", "inject": "batches"},
    "and microscopy": {"batch_key": "site", "inject": "batches", **MICROSCOPY},
}


def show(title, described, features, baseline=None):
    """Print a row, with the gain over the `baseline`'s hits. Returns this row's."""
    design, labels = design_of(described), label_numbers(described)[0]
    protocol = choose_protocol(design, labels)
    (right,) = hits(protocol, labels, features, features)
    rows = [right] + ([{name: right[name] - baseline[name] for name in right}] if baseline else [])
    cells = [(protocol.mean(row[name]), protocol.error(row[name])) for row in rows for name in CLASSIFIERS]
    figures = "".join(f"{100 * mean:8.1f} ± {100 * error:.1f}" for mean, error in cells)
    found, due = mixing(features, design.finest)
    print(f"{title:48}{figures:56}{found / due:8.2f}", flush=True)
    return right


def frozen(name, images, sheet, described):
    for backbone in ENCODERS:
        plain = None
        for title, options in FITS[name].items():
            run = tv.fit(images, backbone=backbone, pretrained=True, metadata=sheet, batch_key="site", **options)
            if plain is None:
                features = run.encoder.features(run.read(images))
                plain = show(f"{name}, {backbone}: plain", described, features)
                means = tv.JointEmbedding(64).fit_transform(features, batch=described["batch_key"])
                show(f"{name}, {backbone}: the sites' means removed", described, means, plain)
            hardened = run.embedding.filter(regex=r"^z\d+$").to_numpy(np.float32)
            show(f"{name}, {backbone}: {title}", described, hardened, plain)


def trained(name, images, sheet, described):
    plain = None
    for number, (title, options) in enumerate(TRAININGS.items()):
        out = args.folder / f"{name}-{args.train}-{args.seed}-{number}"
        run = tv.train(images, out, steps=args.train, seed=args.seed, metadata=sheet, **options)
        right = show(f"{name}, trained: {title}", described, run.transform(images), plain)
        plain = plain or right


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path, help="where the images are unpacked, and the trained runs are kept")
parser.add_argument("--sets", nargs="+", default=list(FITS), choices=list(FITS))
parser.add_argument("--train", type=int, metavar="STEPS", help="train networks, in place of hardening public ones")
parser.add_argument("--seed", type=int, default=0, help="of the training")
args = parser.parse_args()

print(f"{'':48}{'linear':>14}{'neighbours':>14}{'their gains':>28}{'mixing':>8}")
for name in args.sets:
    with tarfile.open(data_path(f"images/{name}.tar")) as archive:
        archive.extractall(args.folder, filter="data")
    images, sheet = args.folder / name / "images", args.folder / name / "sheet.csv"
    (trained if args.train else frozen)(name, images, sheet, describe_set(read_images(images), sheet, batch_key="site"))
