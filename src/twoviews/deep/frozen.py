"""The closed form on a frozen network's features: a public encoder hardened against a known noise, with no training."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from twoviews.core.errors import DataWarning, InputError, near_misses
from twoviews.core.folders_before import atomic, refuse_existing
from twoviews.core.progress import Progress, no_progress
from twoviews.core.storage import save
from twoviews.deep.device import choose_device
from twoviews.deep.findings import SHOWN, Findings, Report, thumbnails
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, Injection, seed_of
from twoviews.deep.run import embedding_frame
from twoviews.deep.sheet import describe, folder_labels, item_numbers
from twoviews.deep.training import folder
from twoviews.deep.training.presets import enlarged
from twoviews.deep.weights import new_encoder
from twoviews.evaluate.scores import within_share
from twoviews.images import read_images
from twoviews.images.readers import Source
from twoviews.images.views import height_and_width
from twoviews.linear import JointEmbedding, Reconstruction
from twoviews.tables import write_table

_METHODS = ("auto", "joint-embedding", "reconstruction", "pca")


def fit_frozen(
    images_path: Source,
    out: str | Path,
    *,
    backbone: str,
    pretrained: bool = False,
    init: str | Path | None = None,
    inject: str | None = None,
    n_components: int | None = None,
    method: str = "auto",
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | Sequence[str] | None = None,
    batch_key: str | Sequence[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    size: int | tuple[int, int] | None = None,
    report: Report | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Fit a linear embedding to a backbone's features of the training images, into the folder `out`.

    With `inject` ("fog:3" or "from:FOLDER") each image and its noisy copy are replicates. `label`, `replicates` and
    `batch_key` are columns of the sheet `metadata`: a list, or text with commas. "auto" is the joint embedding, or PCA
    if no nuisance is given. `size` is what the backbone is shown: by default the images' own, within 64 to 224,
    or what the run `init` was shown. `n_components` defaults to 64, or to half the number of images if that is less.

    The command line passes `report=twoviews.report.deep.deep_report`, which makes report.html, and its `progress`.
    Returns the summary. Its "verdict" is one sentence, and its "scores" map "model" and "pca" to {name: number}.
    """
    out = Path(out)
    refuse_existing(out, overwrite)
    if method not in _METHODS:
        raise InputError(f"There is no method {method!r} for a frozen backbone. {near_misses(method, _METHODS)}")
    inject = None if inject == "none" else inject
    images = read_images(images_path, split="train", max_side=max(height_and_width(size or 224)), limit=limit)
    described = describe(
        images.names, folder_labels(images), metadata, label, replicates=replicates, batch_key=batch_key
    )
    injection = Injection(inject, images)
    shown = height_and_width(size) if size else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(seed, "weights"))
        spec = Backbone(backbone, images.shape[0], shown or enlarged(backbone, images.shape[1:]))
        encoder = new_encoder(spec, Corrupted(images, None), shown, pretrained, init).to(choose_device())

    def noisy(pixels: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        key, places = seed_of(seed, "copy"), images.index[rows]
        return injection.on_view(injection.on_image(pixels, key, places), key, places)

    sample = np.random.default_rng(0).permutation(len(images))[:1024]
    panels = {"image": images.batch(sample[:SHOWN]).numpy()}
    if inject:
        panels["noisy copy"] = noisy(images.batch(sample[:SHOWN]), sample[:SHOWN]).numpy()
    width = encoder.features(images, sample[:1]).shape[1]
    if n_components is None:
        n_components = max(1, min(64, width, len(images) // 2))
    if not 1 <= n_components <= width:
        raise InputError(f"{backbone} has {width} features, so -k must be from 1 to {width}, not {n_components}.")
    copies = 2 if inject else 1
    with progress("Computing features", copies * len(images)) as advance:
        parts = [encoder.features(images, advance=advance)]
        parts += [encoder.features(images, change=noisy, advance=advance)] if inject else []
    features = np.concatenate(parts)

    nuisance = {"replicates": np.tile(item_numbers(described), copies)} if inject or replicates else {}
    if batch_key:
        nuisance["batch"] = np.tile(described["batch_key"].to_numpy(str), copies)
    if not nuisance and method not in ("auto", "pca"):
        message = f"With no --inject, --replicates or --batch-key, {method} is the same as PCA."
        warnings.warn(message, DataWarning, stacklevel=2)
    method = method if method != "auto" else "joint-embedding" if nuisance else "pca"
    model = baseline = JointEmbedding(n_components, random_state=seed).fit(parts[0])  # with no nuisance, this is PCA
    if method != "pca":
        kind = JointEmbedding if method == "joint-embedding" else Reconstruction
        model = kind(n_components, random_state=seed).fit(features, **nuisance)

    scores = {
        name: _shares(fitted.transform(features), nuisance) for name, fitted in [("model", model), ("pca", baseline)]
    }
    config = {"backbone": backbone, "pretrained": pretrained, "init": init and str(init), "inject": inject}
    config |= {"n_components": n_components, "method": method, "metadata": metadata and str(metadata), "label": label}
    config |= {"replicates": replicates, "batch_key": batch_key, "limit": limit, "seed": seed, "size": size}
    summary = {
        "verdict": _verdict(method, backbone, n_components, width, scores, bool(pretrained or init)),
        "method": method,
        "config": config,
        "source": str(images_path) if isinstance(images_path, str | Path) else None,
        "data": {"images": len(images), "labelled": int((described["label"] != "").sum())},
        "scores": scores,
        "skipped": images.skipped,
    }
    embedding = model.transform(parts[0])
    labels = described["label"].iloc[sample].tolist()
    findings = Findings(thumbnails(images, sample), labels, embedding[sample], panels, encoder.code(), np.zeros(0), "")
    about = pd.concat([pd.DataFrame({"file": images.names}), described.loc[:, (described != "").any()]], axis=1)
    with atomic(out) as scratch:
        scratch.mkdir()
        save(scratch / folder.PROJECTION, {"model": model, "baseline": baseline}, {})
        write_table(embedding_frame(about, embedding), scratch / folder.EMBEDDING)
        return folder.finish(scratch, "frozen", encoder, summary, report and (lambda done: report(done, findings)))


def _shares(embedding: np.ndarray, nuisance: dict[str, np.ndarray]) -> dict[str, float]:
    """The shares of the embedding's variance that lie within items and within batches."""
    shares = {f"within_{role}": within_share(embedding, ids) for role, ids in nuisance.items()}
    return {name: share for name, share in shares.items() if np.isfinite(share)}


def _verdict(method: str, backbone: str, k: int, width: int, scores: dict[str, Any], trained: bool) -> str:
    name = "PCA" if method == "pca" else method.replace("-", " ").capitalize()
    text = f"{name} of {backbone}'s {width} {'' if trained else 'untrained '}features, in {k} dimensions."
    if method != "pca" and "within_replicates" in scores["model"]:
        ours, pca = (scores[which]["within_replicates"] for which in ("model", "pca"))
        text += f" On the fitted images, {ours:.0%} of its variance lies between copies, against {pca:.0%} with PCA."
    return text
