"""MAE (He et al. 2022): encode a few of an image's patches, and reconstruct the others.

Shapes: N images, L patches of P values each, of which K are kept. Injected noise enters the encoder's input only, so
the network is asked to remove it.
"""

from typing import Any, ClassVar

import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.core.errors import InputError
from twoviews.deep.losses import mae_loss
from twoviews.deep.methods._base import Batch, Method, Setting
from twoviews.deep.ranges import Count, Positive, Share, Switch


class MAE(Method):
    views = "mae"
    least_views = 1
    draws_patches = True
    fast: ClassVar[dict[str, Any]] = {"backbone": "small-vit", "views": 1, "batch_size": 256, "augment": {}}
    remedy = "Lower --lr, or hide fewer patches with --set options.mask=0.6."

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        mask: Share = 0.75,
        decoder_width: Count = 64,
        decoder_depth: Count = 1,
        decoder_heads: Count = 1,
        decoder_expansion: Positive = 2.0,
        normalize: Switch = True,
    ) -> None:
        super().__init__(backbone, setting)
        if not isinstance(backbone, VisionTransformer) or getattr(backbone, "attn_pool", None):
            raise InputError("MAE needs a plain vision transformer. Use --backbone small-vit or vit-b16.")
        if decoder_width % decoder_heads:
            raise InputError(f"decoder_width, {decoder_width}, must be a multiple of decoder_heads, {decoder_heads}.")
        self.mask, self.normalize, self.patch = mask, normalize, backbone.patch_embed.patch_size
        self.widen = nn.Linear(backbone.embed_dim, decoder_width)
        self.mask_token = nn.Parameter(0.02 * torch.randn(decoder_width))
        self.decoder = nn.Sequential(
            *(Block(decoder_width, decoder_heads, decoder_expansion, True) for _ in range(decoder_depth))
        )
        values = setting.channels * self.patch[0] * self.patch[1]
        self.pixels = nn.Sequential(nn.LayerNorm(decoder_width), nn.Linear(decoder_width, values))

    def forward(self, batch: Batch) -> Tensor:
        prediction, hidden = self._predict(batch)
        return mae_loss(prediction, _take(self._patches(batch.plain()), hidden), normalize=self.normalize)

    def reconstruct(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The first view with its hidden patches blank, and with them predicted."""
        prediction, hidden = self._predict(batch)
        patches, size = self._patches(batch.views[0]), batch.views[0].shape[2:]
        if self.normalize:  # the network predicts each patch's pattern, so its level and contrast are the true ones
            true = _take(self._patches(batch.plain()), hidden)
            prediction = prediction * true.std(2, keepdim=True) + true.mean(2, keepdim=True)
        places = hidden[..., None].expand_as(prediction)
        padded = tuple(side + -side % patch for side, patch in zip(size, self.patch, strict=True))
        blank, filled = (
            F.fold(patches.scatter(1, places, values).mT, padded, self.patch, stride=self.patch)
            for values in (torch.zeros_like(prediction), prediction)
        )
        return blank[..., : size[0], : size[1]], filled[..., : size[0], : size[1]]

    def _predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        vit: Any = self.backbone
        grid = vit.patch_embed(batch.views[0])  # N × rows × columns × width
        n, rows, columns, _ = grid.shape
        prefix, length = vit.num_prefix_tokens, rows * columns
        order = batch.uniform(length).argsort(1)  # N × L
        count = min(max(1, round(length * (1 - self.mask))), length - 1)
        kept, hidden = order[:, :count], order[:, count:]

        tokens = vit._pos_embed(grid)
        tokens = torch.cat([tokens[:, :prefix], _take(tokens[:, prefix:], kept)], 1)  # N × (prefix + K) × width
        encoded = self.widen(vit.fc_norm(vit.norm(vit.blocks(vit.norm_pre(tokens)))))

        # Attention ignores order, so the tokens stay shuffled and their positions are shuffled to match.
        blanks = self.mask_token.expand(n, length - count, -1)
        positions = _positions(rows, columns, self.mask_token)[order]
        tokens = torch.cat([encoded[:, :prefix], torch.cat([encoded[:, prefix:], blanks], 1) + positions], 1)
        return self.pixels(self.decoder(tokens)[:, prefix + count :]), hidden  # N × (L − K) × P

    def _patches(self, images: Tensor) -> Tensor:
        """N × L × P. Sides are padded to whole patches, as the encoder pads them."""
        high, wide = self.patch
        images = F.pad(images, (0, -images.shape[3] % wide, 0, -images.shape[2] % high))
        return images.unfold(2, high, high).unfold(3, wide, wide).permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def _take(tokens: Tensor, places: Tensor) -> Tensor:
    return tokens.gather(1, places[..., None].expand(-1, -1, tokens.shape[2]))


def _positions(rows: int, columns: int, like: Tensor) -> Tensor:
    """L × width: sines and cosines of each patch's row and column."""
    rates = 100 ** -torch.linspace(0, 1, -(-len(like) // 4), device=like.device)
    places = torch.cartesian_prod(torch.arange(rows, device=like.device), torch.arange(columns, device=like.device))
    angles = (places[..., None] * rates).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], 1)[:, : len(like)].to(like.dtype)
