"""BYOL (Grill et al. 2020): from one view, predict what a slow copy of the network makes of another."""

import itertools

import torch
from torch import Tensor, nn

from twoviews.deep.losses import byol_loss
from twoviews.deep.methods._base import Batch, Method, Setting, Teacher, mlp, through
from twoviews.deep.ranges import Share, Switch, Widths


class BYOL(Method):
    views = "byol"
    remedy = "Lower --lr, or slow the teacher with --set options.momentum=0.996."

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        projector: Widths = (256, 128),
        last_norm: Switch = True,
        momentum: Share = 0.9,
    ) -> None:
        super().__init__(backbone, setting)
        self.head = mlp(setting.width, *projector, last_norm=last_norm)
        self.predictor = mlp(projector[-1], *projector)
        self.teacher = Teacher(self, momentum)

    def forward(self, batch: Batch) -> Tensor:
        predictions = through(self.backbone, nn.Sequential(self.head, self.predictor), batch.views)
        targets = self.teacher(batch.views)
        pairs = itertools.permutations(range(len(targets)), 2)
        # Times 4, this is the authors' loss less a constant: 2 − 2 cos, added over both directions.
        return torch.stack([byol_loss(predictions[i], targets[j]) for i, j in pairs]).mean()

    def after_step(self, progress: float) -> None:
        self.teacher.follow(self, progress)
