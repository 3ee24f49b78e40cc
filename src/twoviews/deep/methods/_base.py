"""What the loop gives a method, what it expects back, and the parts that methods share."""

import copy
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from twoviews.deep.distributed import gather


@dataclass(frozen=True)
class Setting:
    """What a method needs to know to size its heads.

    >>> from torch import nn
    >>> from twoviews.deep.methods import Setting, find_method
    >>> method = find_method("simclr")(nn.Flatten(), Setting(width=3 * 8 * 8, channels=3, classes=0))
    >>> method.head[0].in_features
    192
    """

    width: int  # of the backbone's features
    channels: int
    classes: int  # 0 without labels


@dataclass(frozen=True)
class Batch:
    """This rank's share of one step.

    With one, a method also works in your own training loop:

    >>> import torch
    >>> from twoviews.deep.methods import Batch, Setting, find_method
    >>> method = find_method("simclr")(torch.nn.Flatten(), Setting(width=3 * 8 * 8, channels=3, classes=0))
    >>> x = torch.rand(16, 3, 8, 8)
    >>> batch = Batch([x, x.flip(3)], torch.full((16,), -1), 0.0, lambda n: torch.rand(16, n), lambda: x)
    >>> method(batch).backward()
    >>> method.head[0].weight.grad.shape
    torch.Size([256, 192])
    """

    views: list[Tensor]  # each N × C × H × W, normalised
    labels: Tensor  # N; −1 where there is none
    progress: float  # the share of training that is done
    uniform: Callable[[int], Tensor]  # N × so many random numbers, fixed by the seed and the step
    plain: Callable[[], Tensor]  # the first view without injected noise
    batches: Tensor | None = None  # N; a number for each image's site, plate or day, if there are several

    def all_batches(self) -> Tensor | None:
        """`batches` of the images of all ranks."""
        return None if self.batches is None else gather(self.batches.float())


class Method(nn.Module):
    """`forward(batch)` is the loss. The constructor's keyword-only arguments are the method's options.

    Their defaults are those of the `fast` preset, and their annotations, from `ranges`, say what is allowed.

    >>> import torch
    >>> from twoviews.deep.losses import vicreg_loss
    >>> from twoviews.deep.methods import Method
    >>> class Mine(Method):
    ...     def __init__(self, backbone, setting, *, width=64):
    ...         super().__init__(backbone, setting)
    ...         self.head = torch.nn.Linear(setting.width, width)
    ...
    ...     def forward(self, batch):
    ...         return vicreg_loss(*(self.head(self.backbone(view)) for view in batch.views[:2]))
    >>> Mine.options()
    {'width': 64}
    """

    views: ClassVar[str] = "simclr"  # a name for twoviews.images.views.preset_views
    least_views: ClassVar[int] = 2
    needs_labels: ClassVar[bool] = False
    draws_patches: ClassVar[bool] = False  # it reaches into the backbone, which must take all channels at once
    fast: ClassVar[dict[str, Any]] = {}  # where the fast preset differs for this method
    remedy: ClassVar[str] = "Lower --lr, or weaken the views."  # for collapse

    def __init__(self, backbone: nn.Module, setting: Setting) -> None:
        super().__init__()
        self.backbone = backbone
        self.head: nn.Module = nn.Identity()

    @classmethod
    def options(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls.__init__).parameters.values()
        return {option.name: option.default for option in parameters if option.kind is option.KEYWORD_ONLY}

    def after_step(self, progress: float) -> None:
        """Update whatever the optimiser does not."""


def mlp(*widths: int, last_norm: bool = False) -> nn.Sequential:
    """Linear layers through these widths, with batch normalisation and ReLU between them."""
    net = nn.Sequential()
    for before, after in itertools.pairwise(widths):
        net.extend([nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True)])
    return nn.Sequential(*list(net)[: -1 if last_norm else -2])


def through(backbone: nn.Module, head: nn.Module, views: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """head(backbone(view)) for each view. Neighbours of one size go through as one batch."""
    features = [backbone(torch.cat(list(alike))) for _, alike in itertools.groupby(views, lambda view: view.shape)]
    return head(torch.cat(features)).chunk(len(views))


def within_batches(embeddings: Sequence[Tensor], batches: Tensor | None) -> Sequence[Tensor]:
    """Each view's N × D less the mean of each image's own batch, so that what tells batches apart adds no variance."""
    if batches is None:
        return embeddings
    together = (batches[:, None] == batches).to(embeddings[0].dtype)
    means = (together / together.sum(1, keepdim=True)) @ torch.stack(list(embeddings)).mean(0)
    return [z - means for z in embeddings]


def mean_over_pairs(loss: Callable[..., Tensor], embeddings: Sequence[Tensor], **options: Any) -> Tensor:
    return torch.stack([loss(a, b, **options) for a, b in itertools.combinations(embeddings, 2)]).mean()


class Teacher(nn.Module):
    """A running average of a backbone and its head, whose momentum rises to 1 along a cosine."""

    def __init__(self, student: Method, momentum: float) -> None:
        super().__init__()
        self.backbone, self.head = copy.deepcopy(student.backbone), copy.deepcopy(student.head)
        self.momentum = momentum
        self.requires_grad_(False)

    def forward(self, views: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return through(self.backbone, self.head, views)

    @torch.no_grad()
    def follow(self, student: Method, progress: float) -> None:
        share = (1 - self.momentum) * (1 + math.cos(math.pi * progress)) / 2
        torch._foreach_lerp_(
            list(self.parameters()), [*student.backbone.parameters(), *student.head.parameters()], share
        )
