"""Public checkpoints that their authors saved for Hugging Face's transformers, under the names that timm uses."""

import re

import torch
from safetensors.torch import load_file
from torch import Tensor

NETWORKS = {"facebook/vit-mae-base": "vit_base_patch16_224.mae"}  # each repository, and its network in timm
_FIRST = "embeddings.cls_token"  # what comes before it, such as "vit.", comes before every name of the encoder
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
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def download(repository: str) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    return timm_keys(load_file(hf_hub_download(repository, "model.safetensors")))


def timm_keys(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The encoder of a transformers ViT or DINOv2, or {}. Its query, key and value layers become timm's single one."""
    prefix = next((name.removesuffix(_FIRST) for name in weights if name.endswith(_FIRST)), None)
    if prefix is None:
        return {}
    theirs = re.compile("|".join(map(re.escape, _RENAMED)))
    renamed = {
        theirs.sub(lambda found: _RENAMED[found[0]], name.removeprefix(prefix)): value
        for name, value in weights.items()
        if name.startswith(prefix) and not name.endswith("mask_token")
    }
    for name in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
