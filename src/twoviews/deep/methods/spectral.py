"""The spectral contrastive loss (HaoChen et al. 2021): learn the top eigenvectors of the augmentation graph."""

from torch import Tensor, nn

from twoviews.deep.distributed import gather
from twoviews.deep.losses import spectral_contrastive_loss
from twoviews.deep.methods._base import Batch, Method, Setting, mean_over_pairs, mlp, through
from twoviews.deep.ranges import Positive, Widths


class Spectral(Method):
    remedy = "Let more directions in, with --set options.mu=10, or lower --lr."

    def __init__(
        self, backbone: nn.Module, setting: Setting, *, projector: Widths = (256, 128), mu: Positive = 10.0
    ) -> None:
        super().__init__(backbone, setting)
        self.head = mlp(setting.width, *projector, last_norm=True)
        self.mu = mu

    def forward(self, batch: Batch) -> Tensor:
        embeddings = [gather(z) for z in through(self.backbone, self.head, batch.views)]
        return mean_over_pairs(spectral_contrastive_loss, embeddings, mu=self.mu, batches=batch.all_batches())
