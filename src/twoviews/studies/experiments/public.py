"""MAE against DINO with their authors' ViT-B/16 checkpoints, frozen, and a probe on corrupted photographs.

Unlike the paper's networks, these were trained on clean images.
"""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.progress import note
from twoviews.deep.device import choose_device
from twoviews.deep.encoder import Encoder
from twoviews.deep.evaluation import accuracies
from twoviews.deep.frozen import frozen_encoder
from twoviews.images import read_images
from twoviews.studies.experiments import figures, published
from twoviews.studies.experiments.claims import NAMES, Accuracies, Claim
from twoviews.studies.result import Topic
from twoviews.studies.sweep.cells import short_hash
from twoviews.studies.sweep.survey import survey
from twoviews.studies.sweep.work import read_scores, write_scores

ENCODERS = {"mae": "facebook/vit-mae-base", "dino": "timm/vit_base_patch16_224.dino"}
CORRUPTIONS, SEVERITIES = ("pixelate", "gaussian_noise", "zoom_blur"), (1, 5)
SIZE = 224
MOST_PHOTOS = 2000  # of each split


def photos_in(given: Path | None, data: Path) -> Path | None:
    """The folder to probe on, if there is one. It is checked now, as the training comes first."""
    photos = Path(given or data / "flower_photos")
    if not (given or photos.exists()):
        note("The public encoders are left out. To probe them, name a folder of labelled photos with --photos.")
        return None
    note(f"After the cells, two public encoders (0.8 GB to download) are probed on {photos}.")
    labels = read_images(photos, size=1, limit=MOST_PHOTOS).labels
    if len(set(labels[labels >= 0])) < 2:
        raise InputError(f"The photos in {photos} need labels. Put them in a subfolder for each class.")
    return photos


def measure(photos: Path, store: Path, device: str) -> pd.DataFrame:
    """A row for each encoder, corruption and severity, as in a sweep's results. Each is kept in `store`."""
    digest, rows = survey(str(photos), 3).digest, []

    @functools.lru_cache(1)
    def encoder(backbone: str) -> Encoder:
        found = frozen_encoder(photos, backbone, (SIZE, SIZE), True, None, 16, 0)[1]
        found.reading["size"] = SIZE, SIZE
        return found.to(choose_device(device))

    for method, backbone in ENCODERS.items():
        for name in CORRUPTIONS:
            for severity in SEVERITIES:
                path = store / f"public_{method}_{name}-{severity}_{short_hash([digest, backbone, SIZE])}.json"
                if not (hits := (read_scores(path) or {}).get("hits")):
                    note(f"Probing {backbone} under {name} {severity}.")
                    found = accuracies(
                        encoder(backbone),
                        {"config": {}},
                        {"scores": None},
                        photos,
                        corruption=f"{name}:{severity}",
                        probe_on="corrupted",
                        limit=MOST_PHOTOS,
                        clean=False,
                        each=True,
                    )
                    write_scores(path, {"hits": (hits := found["scores"]["corrupted"]["each"])})
                cell = {"method": method, "backbone": backbone, "corruption": name, "severity": severity}
                rows.append(cell | {"accuracy": hits.count("1") / len(hits), "test_images": len(hits), "hits": hits})
    return pd.DataFrame(rows).assign(inject="none", accuracy_clean=np.nan)


def claims(found: Accuracies) -> list[Claim]:
    listed = []
    for names in [CORRUPTIONS, *([name] for name in CORRUPTIONS)]:
        mae, dino = (found.drop(method, names, paired=True) for method in ENCODERS)
        claim = f"Public encoders: MAE loses a larger share than DINO, from severity 1 to 5, under {', '.join(names)}"
        text = f"{mae.value:.1f}% against {dino.value:.1f}%, a difference of {mae - dino}" if mae - dino else "–"
        theirs = f"{published.DROP['mae']}% against {published.DROP['dino']}%" if len(names) > 1 else "–"
        listed.append(Claim(claim, text, theirs, (mae - dino).verdict()))
    return listed


def topics(found: Accuracies) -> list[Topic]:
    which = " and ".join(f"{NAMES[method]} ({backbone})" for method, backbone in ENCODERS.items())
    text = (
        f"{which}, frozen, at {SIZE} pixels. The probe is fitted and tested on photos of that severity. These networks "
        "were trained on clean images, and the paper's on corrupted ones. Bars are one standard error."
    )
    return [Topic("The authors' public encoders", text, {"public": figures.curves(found, published.IMAGENET)})]
