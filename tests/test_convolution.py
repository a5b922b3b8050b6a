import pytest
import torch
from torch.nn import functional

from weakant.backbones.backend import Backend
from weakant.backbones.convolution import Fused
from weakant.kernels import winograd

BACKENDS = [Backend.choose("cpu", "float32"), Backend.choose("cpu")]


def close(ours, expected):
    error = (ours.float() - expected).abs().max() / expected.abs().max()
    return ours.shape == expected.shape and error < (1e-5 if ours.dtype == torch.float32 else 0.02)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("activation", ["none", "relu", "swish"])
@pytest.mark.parametrize(("channels", "kernel", "stride"), [(64, 3, 1), (72, 3, 1), (64, 3, 2), (16, 1, 1)])
def test_a_fused_convolution_is_the_plain_one_at_any_size(backend, activation, channels, kernel, stride):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(channels, 32, kernel, stride, kernel // 2).requires_grad_(False)
    plain = {"none": torch.clone, "relu": torch.relu, "swish": functional.silu}[activation]
    inputs = [
        torch.randn(count, channels, *size) for count, size in [(2, (6, 8)), (1, (1, 1)), (3, (45, 47))]
    ]
    sums = [conv(x) for x in inputs]
    fused = backend.prepare(Fused(conv, activation))
    for x, summed in zip(inputs, sums, strict=True):
        assert close(fused(backend.cast(x)), plain(summed))
        if activation == "relu":
            residual = torch.randn_like(summed)
            assert close(fused(backend.cast(x), backend.cast(residual.clone())), plain(summed + residual))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_winograds_transforms_are_exact_on_small_whole_numbers(dtype):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(16, 32, 3, padding=1).requires_grad_(False)
    conv.weight.copy_(4 * torch.randint(-1, 2, conv.weight.shape) * (torch.rand(conv.weight.shape) < 0.1))
    conv.bias.copy_(torch.randint(-3, 4, (32,)))
    x, products = torch.randint(-1, 2, (2, 16, 5, 8)).float(), winograd.products(conv)
    found = winograd.convolve(x.to(dtype), lambda tiles: products(tiles.float()).to(dtype), 32, relu=False)
    assert torch.equal(found.float(), conv(x))
