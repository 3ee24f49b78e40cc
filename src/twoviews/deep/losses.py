"""The methods' losses as pure functions, for any training loop.

Embeddings are N × D, and row i of every view comes from the same original. Each loss switches autocast off and
computes in float32 (float64 stays float64). To span several ranks, pass embeddings through `twoviews.deep.gather`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import torch
from torch import Tensor
from torch.nn import functional as F

from twoviews.core.errors import InputError

__all__ = [
    "byol_loss",
    "dino_loss",
    "lejepa_loss",
    "mae_loss",
    "nt_xent_loss",
    "spectral_contrastive_loss",
    "supervised_loss",
    "vicreg_loss",
]

P = ParamSpec("P")


def _full_precision(loss: Callable[P, Tensor]) -> Callable[P, Tensor]:
    def widen(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [widen(item) for item in value]
        narrow = isinstance(value, Tensor) and value.dtype in (torch.bfloat16, torch.float16)
        return value.float() if narrow else value

    @functools.wraps(loss)
    def widened(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        first = (*args, *kwargs.values())
        tensors = (item for value in first for item in (value if isinstance(value, list | tuple) else [value]))
        device = next(item.device for item in tensors if isinstance(item, Tensor))
        with torch.autocast(device.type, enabled=False):
            return loss(*widen(args), **{name: widen(value) for name, value in kwargs.items()})

    return widened


def _check(views: Sequence[Tensor], least: int = 2) -> None:
    shapes = [tuple(view.shape) for view in views]
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or shapes[0][0] < least:
        raise InputError(f"Every view must be N × D, alike, with N of at least {least}. The shapes are {shapes}.")


@_full_precision
def nt_xent_loss(
    z1: Tensor, z2: Tensor, *more: Tensor, temperature: float = 0.5, batches: Tensor | None = None
) -> Tensor:
    """SimCLR (Chen et al. 2020): pick out a view's partner among all other views, by cosine similarity.

    With `more` views, every other view of the same original is a partner, and the loss is the mean over them.
    With a number for each original in `batches`, the other views are only those of its own batch.

    >>> import torch
    >>> from twoviews.deep.losses import nt_xent_loss
    >>> z = torch.eye(4)
    >>> nt_xent_loss(z, z, temperature=0.2), nt_xent_loss(z, z.flip(0), temperature=0.2)  # partners agree, or not
    (tensor(0.0396), tensor(5.0396))
    """
    views = (z1, z2, *more)
    _check(views)
    z = F.normalize(torch.stack(views), dim=2)  # views × N × D
    flat = z.flatten(0, 1)
    logits = ((flat / temperature) @ flat.T).fill_diagonal_(-torch.inf)
    if batches is not None:
        each = batches.repeat(len(views))
        logits = logits.masked_fill(each[:, None] != each, -torch.inf)
    partners = (z * (z.sum(0) - z)).sum(2) / (len(views) - 1)
    return logits.logsumexp(1).mean() - partners.mean() / temperature


@_full_precision
def byol_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """BYOL (Grill et al. 2020): minus the mean cosine, half their loss less one. The target gets no gradient.

    >>> import torch
    >>> from twoviews.deep.losses import byol_loss
    >>> target = torch.eye(4)
    >>> byol_loss(3 * target, target), byol_loss(-target, target)  # only the direction counts
    (tensor(-1.), tensor(1.))
    """
    _check((prediction, target), least=1)
    return -F.cosine_similarity(prediction, target.detach()).mean()


@_full_precision
def vicreg_loss(
    z1: Tensor, z2: Tensor, *, invariance: float = 25.0, variance: float = 25.0, covariance: float = 1.0
) -> Tensor:
    """VICReg (Bardes et al. 2022): views agree, each dimension keeps a unit spread, and dimensions are uncorrelated.

    >>> import torch
    >>> from twoviews.deep.losses import vicreg_loss
    >>> spread = torch.tensor([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> collapsed = torch.ones(4, 2)
    >>> vicreg_loss(spread, spread), vicreg_loss(collapsed, collapsed)
    (tensor(0.), tensor(24.7500))
    """
    _check((z1, z2))
    n, d = z1.shape
    total = invariance * F.mse_loss(z1, z2)
    for z in (z1, z2):
        z = z - z.mean(0)
        variances = z.square().sum(0) / (n - 1)
        total = total + variance * F.relu(1 - (variances + 1e-4).sqrt()).mean() / 2
        gram = (z @ z.T if n < d else z.T @ z) / (n - 1)  # the same Frobenius norm: take the smaller
        total = total + covariance * (gram.square().sum() - variances.square().sum()) / d
    return total


@_full_precision
def lejepa_loss(views: Sequence[Tensor], directions: Tensor, *, weight: float = 0.05) -> Tensor:
    """LeJEPA (Balestriero and LeCun 2025): (1 − weight) × the views' scatter about their mean + weight × SIGReg.

    SIGReg is the Epps–Pulley statistic against a standard normal, averaged over the views and over the columns of
    `directions`, D × slices. Draw those anew at each step, from a normal distribution.

    >>> import torch
    >>> from twoviews.deep.losses import lejepa_loss
    >>> normal, directions = torch.randn(1000, 8), torch.randn(8, 64)
    >>> bool(lejepa_loss([normal, normal], directions) < 1), round(lejepa_loss([0 * normal] * 2, directions).item())
    (True, 20)
    """
    _check(views)
    z = torch.stack(list(views))  # V × N × D
    invariance = (z - z.mean(0)).square().mean()

    t = torch.linspace(0, 3, 17, dtype=z.dtype, device=z.device)  # the frequencies of the paper's quadrature
    normal = (-t.square() / 2).exp()  # its characteristic function, which also weighs the frequencies
    phases = (z @ F.normalize(directions.to(z.dtype), dim=0))[..., None] * t  # V × N × slices × frequencies
    distance = (phases.cos().mean(1) - normal).square() + phases.sin().mean(1).square()
    sigreg = z.shape[1] * 2 * torch.trapezoid(distance * normal, t).mean()  # twice, for the negative frequencies
    return (1 - weight) * invariance + weight * sigreg


@_full_precision
def dino_loss(
    student: Sequence[Tensor],
    teacher: Sequence[Tensor],
    center: Tensor,
    *,
    student_temperature: float = 0.1,
    teacher_temperature: float = 0.04,
) -> Tensor:
    """DINO (Caron et al. 2021): cross-entropy from the centred, sharpened teacher to the student's other views.

    Both are lists of logits, one tensor a view; the teacher's views are the student's first ones. The caller keeps
    `center`, a running mean of the teacher's logits.

    >>> import torch
    >>> from twoviews.deep.losses import dino_loss
    >>> logits, center = torch.eye(4), torch.zeros(4)
    >>> for student in (logits, torch.zeros(4, 4)):  # agrees with the teacher, or guesses among 4: log 4
    ...     print(round(dino_loss([student] * 3, [logits] * 2, center).item(), 2))
    0.0
    1.39
    """
    _check((*student, *teacher), least=1)
    targets = ((torch.stack(list(teacher)) - center) / teacher_temperature).softmax(2).detach()
    guesses = (torch.stack(list(student)) / student_temperature).log_softmax(2)
    every_pair = (targets.sum(0) * guesses.sum(0)).sum(1)
    same_view = (targets * guesses[: len(teacher)]).sum((0, 2))
    return (same_view - every_pair).mean() / (len(teacher) * (len(student) - 1))


@_full_precision
def mae_loss(prediction: Tensor, patches: Tensor, *, normalize: bool = True) -> Tensor:
    """MAE (He et al. 2022): squared error on the hidden patches, N × patches × values, each standardised if asked.

    >>> import torch
    >>> from twoviews.deep.losses import mae_loss
    >>> patches = torch.tensor([[[10.0, 20.0, 30.0]]])
    >>> prediction = torch.tensor([[[-1.0, 0.0, 1.0]]])  # the right pattern, without the patch's mean and contrast
    >>> mae_loss(prediction, patches), mae_loss(prediction, patches, normalize=False)
    (tensor(0.), tensor(454.))
    """
    if prediction.shape != patches.shape:
        raise InputError(f"The prediction is {tuple(prediction.shape)}, but the patches are {tuple(patches.shape)}.")
    if normalize:
        centred = patches - patches.mean(-1, keepdim=True)
        patches = centred * (centred.square().sum(-1, keepdim=True) / (patches.shape[-1] - 1) + 1e-6).rsqrt()
    return F.mse_loss(prediction, patches)


@_full_precision
def spectral_contrastive_loss(
    z1: Tensor, z2: Tensor, *, mu: float | None = None, batches: Tensor | None = None
) -> Tensor:
    """HaoChen et al. (2021): −2 mean z1ᵢ·z2ᵢ + the mean of (z1ᵢ·z2ⱼ)² over i ≠ j, unbiased for the population loss.

    With `mu`, as in their deep runs, embeddings longer than √mu shrink to that length and the loss is divided by mu.
    With a number for each original in `batches`, i and j are of one batch.

    >>> import torch
    >>> from twoviews.deep.losses import spectral_contrastive_loss
    >>> apart, collapsed = torch.eye(4), torch.full((4, 4), 0.5)
    >>> spectral_contrastive_loss(apart, apart), spectral_contrastive_loss(collapsed, collapsed)
    (tensor(-2.), tensor(-1.))
    """
    _check((z1, z2))
    if mu is not None:
        z1, z2 = (z / (z.norm(dim=1, keepdim=True) / mu**0.5).clamp(min=1) for z in (z1, z2))
    n, d = z1.shape
    positives = (z1 * z2).sum(1)
    if batches is None:
        every_pair = (z1 @ z2.T).square().sum() if n <= d else ((z1.T @ z1) * (z2.T @ z2)).sum()
        negatives = (every_pair - positives.square().sum()) / (n * (n - 1))
    else:
        pairs = (batches[:, None] == batches).to(z1.dtype).fill_diagonal_(0)
        negatives = ((z1 @ z2.T).square() * pairs).sum() / pairs.sum().clamp(min=1)
    loss = -2 * positives.mean() + negatives
    return loss if mu is None else loss / mu


@_full_precision
def supervised_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The baseline: cross-entropy.

    >>> import torch
    >>> from twoviews.deep.losses import supervised_loss
    >>> supervised_loss(torch.zeros(3, 10), torch.tensor([7, 2, 1]))  # a guess among ten classes costs log 10
    tensor(2.3026)
    """
    return F.cross_entropy(logits, labels)
