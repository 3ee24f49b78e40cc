"""VICReg (Bardes et al. 2022): views agree, while the embedding keeps its variance and stays uncorrelated."""

from torch import Tensor, nn

from twoviews.deep.distributed import gather
from twoviews.deep.losses import vicreg_loss
from twoviews.deep.methods._base import Batch, Method, Setting, mean_over_pairs, mlp, through, within_batches
from twoviews.deep.ranges import Amount, Widths


class VICReg(Method):
    views = "vicreg"
    remedy = "Weigh the variance more, with --set options.variance=50, or lower --lr."

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        projector: Widths = (256, 256),
        invariance: Amount = 25.0,
        variance: Amount = 25.0,
        covariance: Amount = 1.0,
    ) -> None:
        super().__init__(backbone, setting)
        self.head = mlp(setting.width, *projector)
        self.weights = {"invariance": invariance, "variance": variance, "covariance": covariance}

    def forward(self, batch: Batch) -> Tensor:
        embeddings = [gather(z) for z in through(self.backbone, self.head, batch.views)]
        return mean_over_pairs(vicreg_loss, within_batches(embeddings, batch.all_batches()), **self.weights)
