import itertools

import torch

from twoviews.deep.networks.convolutions import SkipPadding


def test_skipping_the_padding_changes_no_output_or_gradient():
    torch.manual_seed(0)
    shortcuts = 0
    for size, kernel, stride, groups in itertools.product([(1, 1), (2, 2), (1, 2), (4, 3)], [1, 3], [1, 2, 4], [1, 2]):
        layer = torch.nn.Conv2d(4, 6, kernel, stride, kernel // 2, groups=groups)
        x = torch.randn(3, 4, *size, requires_grad=True)
        with SkipPadding():
            ours = layer(x)
        results = [(y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])) for y in (ours, layer(x))]
        torch.testing.assert_close(*results)
        shortcuts += "Convolution" not in ours.grad_fn.name()
    assert shortcuts == 16
