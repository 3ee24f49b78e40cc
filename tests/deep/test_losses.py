import itertools

import pytest
import torch

from twoviews.core.errors import InputError
from twoviews.deep import losses

lightly_loss = pytest.importorskip("lightly.loss")


def draw(count, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return [torch.randn(*shape, generator=generator, dtype=dtype).requires_grad_() for _ in range(count)]


def assert_same(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-6)
    for mine, other in zip(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs), strict=True):
        assert (mine - other).abs().max() <= 1e-5 * other.abs().max()


SHAPES = pytest.mark.parametrize("shape", [(2, 5), (16, 64), (96, 8)])


@SHAPES
@pytest.mark.parametrize("temperature", [0.1, 0.5])
def test_nt_xent_equals_lightly(shape, temperature):
    z = draw(2, *shape)
    assert_same(losses.nt_xent_loss(*z, temperature=temperature), lightly_loss.NTXentLoss(temperature)(*z), z)


@SHAPES
@pytest.mark.parametrize("weight", [0.05, 0.5])
def test_lejepa_equals_lightly_on_the_same_slices(shape, weight):
    z = draw(4, *shape)
    torch.manual_seed(0)
    directions = torch.randn(shape[1], 1024)
    torch.manual_seed(0)
    # lightly wants local views too. With each view in both roles, both terms are those of the views alone.
    theirs = lightly_loss.LeJEPALoss(weight)(local_proj=torch.stack(z), global_proj=torch.stack(z))
    assert_same(losses.lejepa_loss(z, directions, weight=weight), theirs, z)


def test_nt_xent_with_three_views_equals_a_loop_over_pairs():
    z = draw(3, 4, 6)
    rows = torch.nn.functional.normalize(torch.cat(z))
    terms = [
        torch.stack([rows[i] @ rows[k] / 0.2 for k in range(12) if k != i]).logsumexp(0) - rows[i] @ rows[j] / 0.2
        for i, j in itertools.permutations(range(12), 2)
        if i % 4 == j % 4
    ]
    assert_same(losses.nt_xent_loss(*z, temperature=0.2), torch.stack(terms).mean(), z)


@SHAPES
def test_byol_equals_lightly_and_leaves_the_target_alone(shape):
    p, z = draw(2, *shape)
    assert_same(losses.byol_loss(p, z), lightly_loss.NegativeCosineSimilarity()(p, z.detach()), [p])
    assert torch.autograd.grad(losses.byol_loss(p, z), z, allow_unused=True) == (None,)


@SHAPES
def test_vicreg_equals_lightly(shape):
    z = draw(2, *shape)
    assert_same(losses.vicreg_loss(*z), lightly_loss.VICRegLoss()(*z), z)
    ours = losses.vicreg_loss(*z, invariance=3, variance=5, covariance=7)
    assert_same(ours, lightly_loss.VICRegLoss(3, 5, 7)(*z), z)


@SHAPES
@pytest.mark.parametrize("local_views", [0, 3])
def test_dino_equals_lightly(shape, local_views):
    *student, first, second, center = draw(5 + local_views, *shape)
    teacher, center = [first.detach(), second.detach()], center[0].detach()
    peer = lightly_loss.DINOLoss(output_dim=shape[1])
    peer.center.copy_(center)
    assert_same(losses.dino_loss(student, teacher, center), peer(teacher, student), student)


def test_mae_equals_squared_error_on_lightlys_targets():
    from lightly.models.utils import normalize_mean_var

    guess, patches = draw(2, 4, 6, 48)
    error = torch.nn.functional.mse_loss
    assert_same(losses.mae_loss(guess, patches), error(guess, normalize_mean_var(patches)), [guess])
    assert_same(losses.mae_loss(guess, patches, normalize=False), error(guess, patches), [guess])


@pytest.mark.parametrize("shape", [(2, 5), (9, 3)])
@pytest.mark.parametrize("mu", [None, 1.0, 4.0])
def test_spectral_equals_a_loop_over_pairs(shape, mu):
    z = draw(2, *shape, dtype=torch.float64)
    a, b = ([row if mu is None or row @ row < mu else row / row.norm() * mu**0.5 for row in view] for view in z)
    positive = torch.stack([x @ y for x, y in zip(a, b, strict=True)]).mean()
    negative = torch.stack([(a[i] @ b[j]) ** 2 for i, j in itertools.permutations(range(shape[0]), 2)]).mean()
    assert_same(losses.spectral_contrastive_loss(*z, mu=mu), (negative - 2 * positive) / (mu or 1), z)


@pytest.mark.parametrize(
    "loss",
    [
        losses.nt_xent_loss,
        losses.byol_loss,
        losses.vicreg_loss,
        losses.mae_loss,
        lambda a, b: losses.spectral_contrastive_loss(z1=a, z2=b),
        lambda a, b: losses.dino_loss([a, b], [b, a], a[0]),
        lambda a, b: losses.supervised_loss(a, b.argmax(1)),
    ],
)
def test_losses_are_float32_under_autocast(loss):
    z = [view.bfloat16() for view in draw(2, 16, 32)]
    with torch.autocast("cpu", torch.bfloat16):
        inside = loss(*z)
    assert inside.dtype == torch.float32
    assert inside == loss(*(view.float() for view in z))


@pytest.mark.parametrize("shapes", [((1, 4), (1, 4)), ((3, 4), (4, 4)), ((4,), (4,))])
def test_wrong_shapes_are_named(shapes):
    with pytest.raises(InputError, match="shapes are"):
        losses.spectral_contrastive_loss(*(torch.ones(shape) for shape in shapes))
