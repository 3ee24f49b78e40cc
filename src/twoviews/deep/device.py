"""Where to compute, and in which precision."""

import os

import torch

from twoviews.core.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """The GPU if there is one (under torchrun, this rank's), or else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["mps"] * torch.backends.mps.is_available()
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Use --device auto, or one of: {', '.join(present)}.")
    return torch.device(name)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """With "auto", whether the hardware multiplies in bfloat16. Emulating it is many times slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
