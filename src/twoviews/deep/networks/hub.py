"""Public checkpoints that their authors saved for Hugging Face's transformers, under the names that timm uses."""

import re

import torch
from safetensors.torch import load_file
from torch import Tensor

NETWORKS = {"facebook/vit-mae-base": "vit_base_patch16_224.mae"}  # each repository, and its network in timm
_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "layernorm_before": "norm1",
    "attention.output.dense": "attn.proj",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "layernorm": "norm",
}


def download(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    return timm_keys(load_file(hf_hub_download(repository, "model.safetensors")))


def timm_keys(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The encoder of a transformers ViT. Its query, key and value layers become timm's single one."""
    renamed = {
        re.sub("|".join(map(re.escape, _RENAMED)), lambda found: _RENAMED[found[0]], name.removeprefix("vit.")): value
        for name, value in weights.items()
        if name.startswith("vit.")
    }
    for name in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
