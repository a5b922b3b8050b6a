import pytest
import torch
from torch.nn import functional

from weakant.backbones import convolution
from weakant.backbones.backend import Backend, has_onednn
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


@pytest.fixture
def unchecked():
    """As before the operators' first use."""
    convolution._operators_work.cache_clear()
    yield
    convolution._operators_work.cache_clear()


@pytest.mark.skipif(not has_onednn(), reason="needs oneDNN")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("axes", [2, 3])
def test_this_torchs_private_operators_pass_their_check(backend, axes):
    assert convolution._operators_work(backend.device, backend.dtype, axes)


@pytest.mark.skipif(not has_onednn(), reason="needs oneDNN")
@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("_reorder_convolution_weight", None),
        ("_convolution_pointwise", lambda x: x),
        ("_convolution_pointwise_", lambda residual, *_: residual),
    ],
    ids=["gone", "other arguments", "other results"],
)
def test_a_private_operator_that_has_changed_gives_way_to_the_plain_one(
    unchecked, monkeypatch, name, changed
):
    monkeypatch.setattr(torch.ops.mkldnn, name, changed)
    conv = torch.nn.Conv2d(8, 8, 3, padding=1).requires_grad_(False)
    x, residual = torch.randn(2, 2, 8, 5, 5)
    with pytest.warns(UserWarning, match="using slower ones"):
        assert close(Fused(conv, "relu")(x, residual.clone()), torch.relu(conv(x) + residual))


def test_without_torchs_private_cpu_checks_float32_is_used(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert Backend.choose("cpu").dtype == torch.float32


def test_without_onednn_no_convolution_is_dilated(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert BACKENDS[0].prepare(torch.nn.Conv2d(8, 8, 1)).dilation == (1, 1)
