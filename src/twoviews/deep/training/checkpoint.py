"""The state of a run in one file: weights, teacher, buffers, optimisers, the loss scale, and the step.

The schedule, the position in the epoch and all random numbers are functions of the seed and the step.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


def state_of(model: nn.Module, optimizers: Sequence[Optimizer]) -> dict[str, Tensor]:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for name, weight in model.named_parameters():
        for optimizer in optimizers:
            tensors |= {f"optimizer/{name}/{key}": value for key, value in optimizer.state.get(weight, {}).items()}
    return tensors


def restore(model: nn.Module, optimizers: Sequence[Optimizer], tensors: Mapping[str, Tensor]) -> None:
    model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
    weights = dict(model.named_parameters())
    owners = {weight: optimizer for optimizer in optimizers for weight in optimizer.param_groups[0]["params"]}
    for optimizer in optimizers:
        optimizer.state.clear()
    for entry, value in tensors.items():
        if entry.startswith("optimizer/"):
            _, name, key = entry.split("/")
            weight = weights[name]
            # Fused optimisers need a weight's state laid out in memory as the weight is.
            place = torch.empty_like(weight if value.shape == weight.shape else value, device=weight.device)
            owners[weight].state[weight][key] = place.copy_(value)


def loss_scale_of(scaler: torch.amp.GradScaler) -> dict[str, Tensor]:
    """In float16, the scale and the number of steps since it last changed. Otherwise nothing."""
    state = scaler.state_dict()
    return {"loss_scale": torch.tensor([state["scale"], state["_growth_tracker"]])} if state else {}


def restore_loss_scale(scaler: torch.amp.GradScaler, tensors: Mapping[str, Tensor]) -> None:
    if "loss_scale" in tensors and scaler.is_enabled():
        scale, steps = tensors["loss_scale"].tolist()
        scaler.load_state_dict(scaler.state_dict() | {"scale": scale, "_growth_tracker": int(steps)})
