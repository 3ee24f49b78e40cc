"""The closed form on a frozen network's features: a public encoder hardened against a known noise, with no training."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core import progress as console
from twoviews.core.errors import InputError, warn
from twoviews.core.findings import GOOD, Check, Findings
from twoviews.core.folder import RunFolder
from twoviews.core.options import flag
from twoviews.core.storage import save
from twoviews.core.summary import EMBEDDING, MODEL, REPORT
from twoviews.deep.device import choose_device
from twoviews.deep.findings import SHOWN, Exhibits, thumbnails
from twoviews.deep.frozen import dimensions, frozen_encoder, noisy_copy, nuisance_of
from twoviews.deep.sheet import describe, folder_labels
from twoviews.diagnosis.confounding import confounding
from twoviews.evaluate.scores import within_share
from twoviews.images.readers import ImageSource
from twoviews.jobs.fitting import fit_embedding
from twoviews.jobs.image_run import PROJECTION, ImageRun, describe_images_run, embedding_frame
from twoviews.jobs.options import BackboneOptions, FitOptions, ModelOptions
from twoviews.linear import JointEmbedding
from twoviews.report.deep import deep_report
from twoviews.tables import write_table

_TAKEN = [*BackboneOptions().config(), *ModelOptions().config(), "metadata", "label", "replicates", "batch_key"]


@dataclass(repr=False, eq=False, kw_only=True)
class FrozenRun(ImageRun):
    """As it was just fitted, with all that its folder will hold.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> images = np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
    >>> list(tv.fit(images, backbone="small-cnn", k=2).embedding)
    ['file', 'z1', 'z2']
    """

    embedding: pd.DataFrame = field()
    exhibits: Exhibits

    def report(self) -> str:
        return deep_report(self.summary, self.exhibits)

    def _write(self, folder: Path) -> None:
        self.encoder.save(folder / MODEL)
        save(folder / PROJECTION, {"model": self.projection, "baseline": self.baseline})
        write_table(self.embedding, folder / EMBEDDING)
        (folder / REPORT).write_text(self.report(), encoding="utf-8", errors="replace")


def fit_images(data: ImageSource, out: str | Path | None, options: FitOptions, overwrite: bool = False) -> FrozenRun:
    """Fit an embedding to a backbone's features of the training images.

    With `options.inject`, each image and its noisy copy are replicates. Diagnosis and matching are off unless asked.

    >>> import numpy as np
    >>> from twoviews.jobs.frozen import fit_images
    >>> from twoviews.jobs.options import FitOptions
    >>> images = np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
    >>> run = fit_images(images, None, FitOptions(backbone="small-cnn", inject="fog:2", components=2))
    >>> run.transform(images).shape
    (24, 2)
    """
    if others := [name for name in options.given() if name not in _TAKEN]:
        raise InputError(f"{flag(others[0])} is for tables, and has no meaning with --backbone.")
    if hasattr(options.metadata, "iloc"):
        raise InputError("For images, --metadata is the path of a sample sheet. Save the frame as CSV.")
    inputs = [data, options.metadata, options.init, str(options.inject).partition("from:")[2] or None]
    names = [MODEL, PROJECTION, EMBEDDING, REPORT]
    with RunFolder(out, "frozen", overwrite=overwrite, inputs=inputs, names=names) if out else nullcontext() as folder:
        run = _fit(data, options)
        if folder:
            run._store(folder)
            console.note(f"Wrote {folder.path / EMBEDDING} and {folder.path / REPORT}.")
    return run


def _fit(data: ImageSource, options: FitOptions) -> FrozenRun:
    backbone, inject = str(options.backbone), None if options.inject == "none" else options.inject
    images, encoder = frozen_encoder(
        data, backbone, None, options.pretrained, options.init, options.limit, options.seed
    )
    encoder.to(choose_device(options.device))
    ids = {"replicates": options.replicates, "batch_key": options.batch_key}
    described = describe(images.names, folder_labels(images), options.metadata, options.label, **ids)
    noisy = noisy_copy(images, inject, options.seed)

    sample = np.random.default_rng(0).permutation(len(images))[:1024]
    shown, width = images.batch(sample[:SHOWN]), encoder.features(images, sample[:1]).shape[1]
    panels = {"image": shown.numpy()} | ({"noisy copy": noisy(shown, sample[:SHOWN]).numpy()} if inject else {})
    if (k := options.components or dimensions(width, len(images))) > width:
        raise InputError(f"{backbone} has {width} features, so -k must be from 1 to {width}, not {k}.")
    copies = 2 if inject else 1
    with console.progress("Computing features", copies * len(images)) as advance:
        features = clean = encoder.features(images, advance=advance)
        if inject:
            features = np.concatenate([clean, encoder.features(images, change=noisy, advance=advance)])

    nuisance = nuisance_of(described, copies)
    if not (nuisance or options.augment) and options.method in ("joint-embedding", "reconstruction"):
        warn(f"With no --inject, --replicates or --batch-key, {options.method} is the same as PCA.")
    options = replace(options, components=k, match=options.match or 0, inject=inject)
    fitted, baseline = (
        fit_embedding(features, nuisance, options),
        JointEmbedding(k, random_state=options.seed).fit(clean),
    )
    models = {"model": baseline if fitted.method == "pca" else fitted.model, "pca": baseline}
    scores = {name: _shares(model.transform(features), nuisance) for name, model in models.items()}

    name = "PCA" if fitted.method == "pca" else fitted.method.replace("-", " ").capitalize()
    untrained = "" if options.pretrained or options.init else "untrained "
    verdict = f"{name} of {backbone}'s {width} {untrained}features, in {k} dimensions."
    said = Findings.of(verdict)
    if fitted.method != "pca" and "within_replicates" in scores["model"]:
        ours, pca = (shares["within_replicates"] for shares in scores.values())
        sentence = f"On the fitted images, {ours:.0%} of its variance lies between copies, against {pca:.0%} with PCA."
        said.add(Check("copies", GOOD, sentence, figure=ours))
    if fitted.diagnosis:
        said.add(*fitted.findings.checks)
    if options.batch_key and fitted.method != "pca":
        known = described[described["label"] != ""]
        said.add(confounding(known["label"], known["batch_key"], options.label or "the label"))
    config = {name: value if value != [] else None for name, value in options.config().items() if name in _TAKEN}
    content = {
        **said.summary(),
        "method": fitted.method,
        "config": config | {"n_components": k, "method": fitted.method},
        "data": {"images": len(images), "labelled": int((described["label"] != "").sum())},
        "scores": scores,
        "diagnosis": fitted.diagnosis and fitted.diagnosis.to_dict(),
        "skipped": images.skipped,
    }
    Z, labels = models["model"].transform(clean), described["label"].iloc[sample].tolist()
    about = pd.concat([pd.DataFrame({"file": images.names}), described.loc[:, (described != "").any()]], axis=1)
    return FrozenRun(
        describe_images_run("frozen", data, encoder, content),
        encoder,
        models["model"],
        baseline,
        device=options.device,
        embedding=embedding_frame(about, Z),
        exhibits=Exhibits(thumbnails(images, sample), labels, Z[sample], panels, encoder.code(), np.zeros(0), ""),
    )


def _shares(embedding: np.ndarray, nuisance: dict[str, np.ndarray]) -> dict[str, float]:
    """The shares of the embedding's variance that lie within items and within batches."""
    shares = {f"within_{role}": within_share(embedding, ids) for role, ids in nuisance.items()}
    return {name: share for name, share in shares.items() if np.isfinite(share)}
