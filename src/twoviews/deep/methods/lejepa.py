"""LeJEPA (Balestriero and LeCun 2025): views agree, and the embedding is an isotropic Gaussian along random slices."""

import torch
from torch import Tensor, nn

from twoviews.deep.distributed import gather
from twoviews.deep.losses import lejepa_loss
from twoviews.deep.methods._base import Batch, Method, Setting, mlp, through, within_batches
from twoviews.deep.ranges import Count, Share, Widths
from twoviews.images._batches import to_device


class LeJEPA(Method):
    remedy = "Weigh the Gaussian more, with --set options.weight=0.1, or lower --lr."

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        projector: Widths = (256, 32),
        weight: Share = 0.05,
        slices: Count = 256,
    ) -> None:
        super().__init__(backbone, setting)
        self.head = mlp(setting.width, *projector)
        self.weight, self.slices = weight, slices

    def forward(self, batch: Batch) -> Tensor:
        embeddings = [gather(z) for z in through(self.backbone, self.head, batch.views)]  # each N × D
        # The slices are new at each step. They follow from the progress alone, so that all ranks draw the same.
        generator = torch.Generator().manual_seed(int(batch.progress * 2**31))
        directions = torch.randn(embeddings[0].shape[1], self.slices, generator=generator)  # D × slices
        directions = to_device(directions, embeddings[0].device)
        return lejepa_loss(within_batches(embeddings, batch.all_batches()), directions, weight=self.weight)
