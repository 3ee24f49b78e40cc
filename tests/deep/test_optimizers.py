import pytest
import torch

from twoviews.deep.training.optimizers import LARS, Muon, rate_factor


def test_lars_equals_lightlys():
    peer = pytest.importorskip("lightly.utils.lars")
    torch.manual_seed(0)
    ours = torch.randn(6, 4, requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    optimizers = [LARS([ours], 5, 1e-2), peer.LARS([theirs], 5, momentum=0.9, weight_decay=1e-2)]
    for gradient in torch.randn(4, 6, 4):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (40, 8)])
def test_muon_steps_along_the_polar_factor_and_keeps_the_norm(shape):
    torch.manual_seed(0)
    weight = torch.randn(shape, requires_grad=True)
    weight.grad = torch.randn(shape) * torch.linspace(0.2, 2, shape[1]).view(-1, *[1] * (len(shape) - 2))
    u, _, vt = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    before = weight.detach().clone()
    Muon([weight], 0.01).step()
    step = (before - weight).flatten()
    assert torch.cosine_similarity(step, (u @ vt).flatten(), 0) > 0.97
    assert weight.norm().item() == pytest.approx(before.norm().item())
    assert (step.norm() / before.norm()).item() == pytest.approx(0.01, rel=0.02)


def test_the_schedule_rises_then_falls():
    assert [rate_factor(step, 6, 1 / 3, "linear") for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert [rate_factor(step, 3, 0, "cosine") for step in range(3)] == pytest.approx([1, 0.75, 0.25])
