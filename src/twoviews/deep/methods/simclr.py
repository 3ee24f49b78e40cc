"""SimCLR (Chen et al. 2020): among all the views of a batch, pick out those of the same image."""

from torch import Tensor, nn

from twoviews.deep.distributed import gather
from twoviews.deep.losses import nt_xent_loss
from twoviews.deep.methods._base import Batch, Method, Setting, mlp, through
from twoviews.deep.ranges import Positive, Widths


class SimCLR(Method):
    def __init__(
        self, backbone: nn.Module, setting: Setting, *, projector: Widths = (256, 128), temperature: Positive = 0.2
    ) -> None:
        super().__init__(backbone, setting)
        self.head = mlp(setting.width, *projector)
        self.temperature = temperature

    def forward(self, batch: Batch) -> Tensor:
        embeddings = through(self.backbone, self.head, batch.views)
        return nt_xent_loss(*map(gather, embeddings), temperature=self.temperature, batches=batch.all_batches())
