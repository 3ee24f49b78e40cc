"""Where to compute, and in which precision."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from twoviews.core.errors import InputError, warn


def choose_device(name: str = "auto") -> torch.device:
    """The GPU if there is one (under torchrun, this rank's), or else the CPU."""
    automatic = name == "auto"
    if automatic:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["mps"] * torch.backends.mps.is_available()
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Use --device auto, or one of: {', '.join(present)}.")
    device = torch.device(name)
    if device.type == "cuda" and (cause := _unsupported(device)):
        if not automatic:
            raise InputError(f"{cause} Or use --device cpu.")
        warn(f"Computing on the CPU. {cause}")
        return torch.device("cpu")
    return device


def _unsupported(device: torch.device) -> str | None:
    """Why the installed PyTorch cannot run on this card, and the remedy.

    Binaries (sm_75) run on cards of their own generation and no older. Source (compute_75) runs on any later card.
    """
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    if not built:  # as for AMD's cards
        return None
    major, minor = torch.cuda.get_device_capability(device)
    card = 10 * major + minor
    if any(number <= card and (kind == "compute" or number // 10 == major) for kind, number in built):
        return None
    older = card < min(number for _, number in built)
    build = "for CUDA 12.6, which keeps older cards," if older else "for the newest CUDA"
    return (
        f"PyTorch {torch.__version__} has no code for this GPU, of compute capability {major}.{minor}. "
        f"Install its build {build} from https://pytorch.org/get-started/locally."
    )


def choose_precision(name: str, device: torch.device) -> str:
    """For "auto", what the hardware multiplies quickly. Emulating bfloat16 is many times slower than float32."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    native = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    return nullcontext() if precision == "float32" else torch.autocast(device.type, getattr(torch, precision))


def free_memory(device: torch.device) -> float:
    """GiB that this process can have on a CUDA device, or else 0. It is a power of two, so that it seldom varies."""
    if device.type != "cuda":
        return 0
    return 2.0 ** math.floor(
        math.log2(max(1, torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device))) - 30
    )


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)):
            raise
        raise InputError(
            "The device ran out of memory. Free it of other programs, or choose --device cpu. Or train with a lower "
            "--batch-size or --size, or a smaller --backbone, and add --overwrite if the run had begun."
        ) from error
