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
from twoviews.deep.checks import confounding_checks, held_out_checks, mixing_check
from twoviews.deep.device import choose_device
from twoviews.deep.encoder import Encoder
from twoviews.deep.findings import SHOWN, Exhibits, batch_names, thumbnails
from twoviews.deep.frozen import Copy, copies_for, default_injection, dimensions, encoder_for, nuisance_of, read_fitted
from twoviews.deep.hardening import SHRINKAGE, Hardening
from twoviews.deep.sheet import PROTECTED, describe_set, design_of
from twoviews.deep.training.config import parse_size
from twoviews.design import Design
from twoviews.evaluate.scores import within_share
from twoviews.images import ImageSet
from twoviews.images.readers import ImageSource
from twoviews.jobs.fitting import Fitted
from twoviews.jobs.image_run import PROJECTION, ImageRun, describe_images_run, embedding_frame
from twoviews.jobs.options import BackboneOptions, FitOptions, ModelOptions
from twoviews.jobs.weighed import fit_weighed
from twoviews.linear import JointEmbedding
from twoviews.report.deep import deep_report
from twoviews.tables import write_table

_TAKEN = [*BackboneOptions().config(), *ModelOptions().config(), "metadata", "label", "replicates", "batch_key"]
_TAKEN += ["protect"]
_EXHIBITED = 1024  # images on the report's maps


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

    An image and its copies, noisy or in another batch's look, are replicates. Diagnosis and matching are off unless
    asked for.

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
    images, encoder = _read(data, options)
    described = describe_set(
        images, options.metadata, options.label, options.replicates, options.batch_key, options.protect
    )
    design = design_of(described)
    options = replace(options, inject=_injection(design, options))
    copies = copies_for(images, design, options.inject, options.preset, options.seed)
    width = encoder.features(images, np.arange(1)).shape[1]
    every_feature = _keeps_every_feature(options)
    if (k := options.k or dimensions(width, len(images))) > width:
        raise InputError(f"{options.backbone} has {width} features, so -k must be from 1 to {width}, not {k}.")
    nuisance = nuisance_of(described, 1 + len(copies), options.inject)
    if every_feature and not nuisance:
        raise InputError("-k all shrinks the nuisance, so it needs --inject, --replicates or --batch-key.")
    if not (nuisance or options.augment) and options.method in ("joint-embedding", "reconstruction"):
        warn(f"With no --inject, --replicates or --batch-key, {options.method} is the same as PCA.")

    with console.progress("Computing features", (1 + len(copies)) * len(images)) as advance:
        plain = encoder.features(images, advance=advance)
        views = np.stack([plain, *(encoder.features(images, change=copy, advance=advance) for copy in copies.values())])
    features = views.reshape(-1, width)
    baseline = JointEmbedding(k, random_state=options.seed).fit(plain)
    if every_feature:
        shrinkage = SHRINKAGE if options.shrinkage == "auto" else float(options.shrinkage)
        fitted = Fitted(Hardening(shrinkage).fit(views, design, "batch" in nuisance), "joint-embedding", Findings())
    else:
        fitted = fit_weighed(features, nuisance, replace(options, components=k, match=options.match or 0))
    model = baseline if fitted.method == "pca" else fitted.model
    embedding = model.transform(plain)
    scores = {name: _shares(each.transform(features), nuisance) for name, each in [("model", model), ("pca", baseline)]}

    findings = Findings([_result(fitted, options, width, embedding.shape[1])])
    if fitted.method != "pca":
        findings.add(*confounding_checks(described, options.label))
    findings.add(*held_out_checks(described, embedding, plain), mixing_check(described, embedding, plain))
    findings.add(_copies_check(fitted, scores))
    findings.add(*(check for check in fitted.findings.checks if fitted.diagnosis or check.name == "sources"))

    config = {name: value if value != [] else None for name, value in options.config().items() if name in _TAKEN}
    content = {
        **findings.summary(),
        "method": fitted.method,
        "config": config | {"n_components": embedding.shape[1], "method": fitted.method},
        "data": {"images": len(images), "labelled": int((described["label"] != "").sum())},
        "scores": scores,
        "diagnosis": fitted.diagnosis and fitted.diagnosis.to_dict(),
        "skipped": images.skipped,
    }
    return FrozenRun(
        describe_images_run("frozen", data, encoder, content),
        encoder,
        model,
        baseline,
        device=options.device,
        embedding=embedding_frame(_about(images, described), embedding),
        exhibits=_exhibits(images, described, copies, embedding, plain, encoder.code()),
    )


def _read(data: ImageSource, options: FitOptions) -> tuple[ImageSet, Encoder]:
    if options.pool not in (None, "centre", "center"):
        raise InputError(f"--pool takes only centre, and not {options.pool!r}.")
    size = parse_size(options.size) if isinstance(options.size, str) else options.size
    images = read_fitted(data, options.limit, size, options.channel_files, options.metadata)
    weights = options.pretrained, options.init
    encoder = encoder_for(images, str(options.backbone), size, *weights, options.seed, centre=bool(options.pool))
    return images, encoder.to(choose_device(options.device))


def _is_plain_joint_embedding(options: FitOptions) -> bool:
    """Whether no option asks for a solver that the map of every feature lacks."""
    asks = options.augment or options.match or options.diagnose or options.alignment != "auto"
    return options.method in ("auto", "joint-embedding") and not asks


def _injection(design: Design, options: FitOptions) -> str | None:
    if options.inject is None and _is_plain_joint_embedding(options):
        return default_injection(design)
    return None if options.inject == "none" else options.inject


def _keeps_every_feature(options: FitOptions) -> bool:
    """That is the default with the batches' looks. A classifier in a new batch draws on many weak directions."""
    by_default = options.components is None and options.inject == "batches" and _is_plain_joint_embedding(options)
    return options.all_features or by_default


def _result(fitted: Fitted, options: FitOptions, width: int, k: int) -> Check:
    name = "PCA" if fitted.method == "pca" else fitted.method.replace("-", " ").capitalize()
    untrained = "" if options.pretrained or options.init else "untrained "
    sentence = f"{name} of {options.backbone}'s {width} {untrained}features, in {k} dimensions."
    if options.inject != "batches" or options.protect:
        return Check("result", GOOD, sentence)
    more = (
        "It ignores the batches' colour and sharpness. What else differs between them stays, as it may be their "
        "content: --protect COLUMN takes out all but that column's effect, and --inject none their means."
    )
    return Check("result", GOOD, sentence, more)


def _copies_check(fitted: Fitted, scores: dict[str, dict[str, float]]) -> Check | None:
    if fitted.method == "pca" or "within_replicates" not in scores["model"]:
        return None
    ours, pca = (scores[name]["within_replicates"] for name in ("model", "pca"))
    sentence = f"On the fitted images, {ours:.0%} of its variance lies between copies, against {pca:.0%} with PCA."
    return Check("copies", GOOD, sentence, figure=ours)


def _about(images: ImageSet, described: pd.DataFrame) -> pd.DataFrame:
    """The first columns of embedding.csv."""
    about = pd.concat([pd.DataFrame({"file": images.names}), described.loc[:, (described != "").any()]], axis=1)
    about.columns = about.columns.str.removeprefix(PROTECTED)
    return about.loc[:, ~about.columns.duplicated()]


def _exhibits(
    images: ImageSet,
    described: pd.DataFrame,
    copies: dict[str, Copy],
    embedding: np.ndarray,
    plain: np.ndarray,
    code: str,
) -> Exhibits:
    sample = np.random.default_rng(0).permutation(len(images))[:_EXHIBITED]
    shown = images.batch(sample[:SHOWN])
    panels = {"image": shown.numpy()} | {name: copy(shown, sample[:SHOWN]).numpy() for name, copy in copies.items()}
    return Exhibits(
        thumbnails(images, sample),
        described["label"].iloc[sample].tolist(),
        embedding[sample],
        panels,
        code,
        spectrum=np.zeros(0),
        spectrum_of="",
        batches=batch_names(described, sample),
        plain=plain[sample],
    )


def _shares(embedding: np.ndarray, nuisance: dict[str, np.ndarray]) -> dict[str, float]:
    """The shares of the embedding's variance that lie within items and within batches."""
    shares = {f"within_{role}": within_share(embedding, ids) for role, ids in nuisance.items()}
    return {name: share for name, share in shares.items() if np.isfinite(share)}
