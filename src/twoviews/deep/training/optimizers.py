"""The optimisers and the learning rate's schedule."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from twoviews.deep.training.config import Config

_MOMENTUM = 0.9
_EMBEDDINGS = ("pos_embed", "_token")


class LARS(Optimizer):
    """You et al. (2017): SGD with momentum, in which each layer's gradient is scaled to `trust` times its weight."""

    def __init__(self, parameters: Iterable, lr: float, weight_decay: float, trust: float = 1e-3) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "trust": trust})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in _with_gradients(group):
                update, size = weight.grad.add(weight, alpha=group["weight_decay"]), weight.norm()
                length = weight.grad.norm() + group["weight_decay"] * size
                update *= torch.where((size > 0) & (length > 0), group["trust"] * size / length, 1)
                weight.sub_(_velocity(self, weight, update), alpha=group["lr"])


class Muon(Optimizer):
    """Jordan et al. (2024): step along the orthogonalised momentum.

    Here each matrix keeps its norm and moves by `lr` times that norm, so one rate suits every layer and no decay is
    needed.
    """

    def __init__(self, parameters: Iterable, lr: float, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(parameters, {"lr": lr})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in _with_gradients(group):
                ahead = weight.grad.add(_velocity(self, weight, weight.grad), alpha=_MOMENTUM)
                ahead = ahead.movedim(1, -1)  # a convolution's weights lie in memory so
                update = _orthogonalised(ahead.flatten(1).to(self.dtype)).to(weight.dtype)
                size = weight.norm()
                scale = -group["lr"] * size / (update.norm() + 1e-12)
                weight.addcmul_(update.reshape(ahead.shape).movedim(-1, 1), scale)
                weight.mul_(size / (weight.norm() + 1e-12))


def build_optimizers(model: nn.Module, config: Config, precision: str) -> list[Optimizer]:
    """One for the matrices, and one without decay for all else. Each group notes its "peak" rate."""
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            (matrices if weight.ndim > 1 and not name.endswith(_EMBEDDINGS) else others).append(weight)
    lr, decay = config.lr, config.weight_decay
    pair: list[Optimizer]
    if config.optimizer == "muon":
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
        pair = [Muon(matrices, lr, dtype), torch.optim.AdamW(others, lr / 10, weight_decay=0, fused=True)]
    elif config.optimizer == "adamw":
        pair = [torch.optim.AdamW(p, lr, weight_decay=d, fused=True) for p, d in [(matrices, decay), (others, 0)]]
    else:
        # If the first step overflows in float16, the fused SGD leaves its momentum as uninitialised memory.
        sgd = partial(torch.optim.SGD, momentum=_MOMENTUM, fused=precision != "float16")
        first = LARS if config.optimizer == "lars" else sgd
        pair = [first(matrices, lr, weight_decay=decay), sgd(others, lr)]
    for optimizer in pair:
        optimizer.param_groups[0]["peak"] = optimizer.defaults["lr"]
    return pair


def rate_factor(step: int, steps: int, warmup: float, schedule: str) -> float:
    """The share of the peak rate at a step: a linear rise over the share `warmup`, then a linear or cosine fall."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    done = (step - rising) / (steps - rising)
    return 1 - done if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2


def rate_share(step: int, steps: int, config: Config) -> float:
    """The share of `config.lr` at a step. Steps add up as a random walk's do, so a long run takes smaller ones."""
    damping = min(1.0, math.sqrt((config.lr_horizon or steps) / steps))
    return damping * rate_factor(step, steps, config.warmup, config.schedule)


def _with_gradients(group: dict[str, Any]) -> list[Any]:
    return [weight for weight in group["params"] if weight.grad is not None]


def _velocity(optimizer: Optimizer, weight: Tensor, update: Tensor) -> Tensor:
    state = optimizer.state[weight]
    if not state:
        state["velocity"] = torch.zeros_like(weight)
    return state["velocity"].mul_(_MOMENTUM).add_(update)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Three Newton–Schulz steps, which bring the larger singular values near 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x
