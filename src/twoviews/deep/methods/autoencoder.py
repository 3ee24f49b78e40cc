"""The reconstruction objective of Van Assel et al. (2025): restore an image from a masked or injected view of it.

The target is the same crop without the mask and the injected noise. It keeps whatever noise the data have.
"""

from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.deep.methods._base import Batch, Method, Setting
from twoviews.deep.ranges import Count, Share

_GRID = 4  # squares along each side, which the mask hides one by one


class Autoencoder(Method):
    views = "mae"
    least_views = 1
    fast: ClassVar[dict[str, Any]] = {"views": 1, "batch_size": 512, "augment": {}}
    remedy = "Lower --lr, or hide less with --set options.mask=0.1."

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        mask: Share = 0.25,
        bottleneck: Count = 128,
        decoder_width: Count = 32,
    ) -> None:
        super().__init__(backbone, setting)
        self.mask = mask
        self.head = nn.Sequential(nn.Linear(setting.width, bottleneck, bias=False), nn.BatchNorm1d(bottleneck))
        # It draws 16 × 16 pixels, which are enlarged: the bottleneck has no room for finer detail.
        self.decoder = nn.Sequential(
            nn.Linear(bottleneck, 2 * decoder_width * 4 * 4),
            nn.ReLU(inplace=True),
            nn.Unflatten(1, (2 * decoder_width, 4, 4)),
            nn.ConvTranspose2d(2 * decoder_width, decoder_width, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(decoder_width, setting.channels, 4, 2, 1),
        )

    def forward(self, batch: Batch) -> Tensor:
        return F.mse_loss(self.reconstruct(batch)[1].float(), batch.plain().float())

    def reconstruct(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The first view with its hidden squares blank, and the image restored from that."""
        view = batch.views[0]  # N × C × H × W
        shown = (batch.uniform(_GRID**2) >= self.mask).view(-1, 1, _GRID, _GRID).to(view.dtype)
        masked = view * F.interpolate(shown, view.shape[2:])
        drawn = self.decoder(self.head(self.backbone(masked)))
        return masked, F.interpolate(drawn, view.shape[2:], mode="bilinear")
