"""Several processes acting as one: embeddings and batch statistics that span all ranks, with their gradients.

Ranks hold equal shares of a batch. Everything here is the identity in a single process.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes that torchrun started, if there are any. The caller's random state is kept."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if joins:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        with torch.random.fork_rng([device.index] if device.type == "cuda" else []):
            yield
    finally:
        if joins:
            dist.destroy_process_group()


def barrier() -> None:
    if world_size() > 1:
        dist.barrier()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradients[0])


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        shares = [rows.new_empty(rows.shape) for _ in range(world_size())]
        dist.all_gather(shares, rows.contiguous())
        return torch.cat(shares)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradients[0]).chunk(world_size())[rank()]


def gather(rows: Tensor) -> Tensor:
    """The rows of all ranks, in rank order. Under DistributedDataParallel, their gradient is as in one process.

    Call it before a loss that compares rows, so that every rank sees the whole batch. In one process it does nothing.

    >>> import torch
    >>> from twoviews.deep import gather, losses
    >>> z1, z2 = torch.eye(4), torch.eye(4)  # this rank's embeddings of two views
    >>> gather(z1).shape
    torch.Size([4, 4])
    >>> losses.nt_xent_loss(gather(z1), gather(z2))
    tensor(0.5944)
    """
    return _Gather.apply(rows) if world_size() > 1 else rows


def all_agree(value: int, device: torch.device) -> bool:
    return len(gather(torch.tensor([value], device=device)).unique()) == 1


def least_over_ranks(value: float, device: torch.device) -> float:
    return gather(torch.tensor([float(value)], device=device)).min().item()


def mean_over_ranks(values: Tensor) -> Tensor:
    return _Sum.apply(values) / world_size() if world_size() > 1 else values


def shared_statistics() -> TorchFunctionMode | nullcontext[None]:
    """Within this context every batch normalisation spans all ranks.

    SyncBatchNorm needs a GPU and replaces modules. This works on any device, and for timm's fused layers too.
    """
    return _SharedStatistics() if world_size() > 1 else nullcontext()


class _SharedStatistics(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_batch_norm if func is F.batch_norm else func)(*args, **(kwargs or {}))


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    x = input.movedim(1, -1).to(torch.promote_types(input.dtype, torch.float32))
    axes = tuple(range(x.ndim - 1))
    mean = mean_over_ranks(x.mean(axes))
    x = x - mean
    variance = mean_over_ranks(x.square().mean(axes))
    if running_mean is not None and running_var is not None:
        count = x.numel() // x.shape[-1] * world_size()
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    x = x * ((variance + eps).rsqrt() * (1 if weight is None else weight))
    return (x if bias is None else x + bias).to(input.dtype).movedim(-1, 1)
