"""The baseline: predict the label of each view. Images without a label are left out."""

import torch
from torch import Tensor, nn

from twoviews.deep.losses import supervised_loss
from twoviews.deep.methods._base import Batch, Method, Setting, through


class Supervised(Method):
    least_views = 1
    needs_labels = True

    def __init__(self, backbone: nn.Module, setting: Setting) -> None:
        super().__init__(backbone, setting)
        self.classifier = nn.Linear(setting.width, setting.classes)

    def forward(self, batch: Batch) -> Tensor:
        logits = through(self.backbone, self.classifier, batch.views)
        return supervised_loss(torch.cat(logits), batch.labels.repeat(len(logits)))
