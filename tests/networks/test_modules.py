import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions, nn

from canter.networks import conv, heads, inputs
from canter.networks.combined import Combined
from canter.networks.mlp import MLP


def size(*modules):
    return sum(p.numel() for module in modules for p in module.parameters())


def test_the_atari_networks_have_the_papers_sizes():
    assert size(conv.atari_2013((4, 84, 84)), heads.QHead(256, 4)) == 677_172
    layers = [4 * 64 * 32 + 32, 32 * 16 * 64 + 64, 64 * 9 * 64 + 64, 3136 * 512 + 512]
    assert size(conv.atari_2015((4, 84, 84))) == sum(layers)


@given(st.integers(1, 5), st.integers(5, 63), st.integers(5, 63))
def test_the_small_encoder_takes_any_size(channels, height, width):
    encoder = conv.small_image((channels, height, width))
    assert encoder(torch.zeros(2, channels, height, width)).shape == (2, encoder.out_features)


def test_combined_reads_every_part():
    combined = Combined([MLP(2, [3], nn.Tanh), nn.Identity()], MLP(7, [5], nn.Tanh))
    parts = [torch.randn(4, 2, requires_grad=True), torch.randn(4, 4, requires_grad=True)]
    assert all(g.abs().min() > 0 for g in torch.autograd.grad(combined(parts).sum(), parts))


def test_dueling_on_worked_numbers():
    head = heads.DuelingHead(1, 3)
    head.load_state_dict(
        {"linear.weight": torch.zeros(4, 1), "linear.bias": torch.tensor([10.0, 1, 2, 6])}
    )
    assert head(torch.zeros(1, 1)).tolist() == [[8, 9, 13]]
    assert head(torch.zeros(1, 1), torch.tensor([[True, True, False]])).tolist() == [
        [8, 9, -np.inf]
    ]


def categorical(probabilities):
    head = heads.CategoricalHead(1, [len(part) for part in probabilities])
    head.linear.bias.data = torch.tensor([p for part in probabilities for p in part]).log()
    return head


def test_categorical_on_worked_numbers():
    head = categorical([[0.2, 0.8], [0.1, 0.3, 0.6]])
    log_p = head(torch.zeros(1, 1))
    assert head.log_prob(log_p, torch.tensor([[0, 1]])).exp().item() == pytest.approx(0.2 * 0.3)
    entropy = -sum(p * np.log(p) for p in (0.2, 0.8, 0.1, 0.3, 0.6))
    assert head.entropy(log_p).item() == pytest.approx(entropy)
    assert head.mode(log_p).tolist() == [[1, 2]]


def test_categorical_frequencies_match_and_respect_the_mask():
    head = categorical([[0.2, 0.8], [0.1, 0.3, 0.6]])
    log_p = head(torch.zeros(40_000, 1), torch.tensor([[1, 1, 1, 1, 0]], dtype=torch.bool))
    drawn = head.sample(log_p, torch.Generator().manual_seed(0)).numpy()
    assert np.bincount(drawn[:, 0]) / 40_000 == pytest.approx([0.2, 0.8], abs=0.01)
    assert np.bincount(drawn[:, 1]) / 40_000 == pytest.approx([0.25, 0.75], abs=0.01)
    assert head.probabilities(log_p)[0].tolist() == pytest.approx([0.2, 0.8, 0.25, 0.75, 0])
    head.entropy(log_p).sum().backward()
    assert head.linear.bias.grad.isfinite().all()


def test_gaussian_matches_its_formulas():
    head = heads.GaussianHead(1, 2)
    head.log_std.data = torch.tensor([0.5, 2.0]).log()
    mean, normal = (
        torch.tensor([[1.0, -3.0]]),
        distributions.Normal(torch.tensor([1.0, -3.0]), torch.tensor([0.5, 2.0])),
    )
    action = torch.tensor([[0.3, 1.0]])
    assert torch.allclose(head.log_prob(mean, action), normal.log_prob(action).sum())
    assert torch.allclose(head.entropy(mean), normal.entropy().sum())
    drawn = head.sample(mean.expand(40_000, 2), torch.Generator().manual_seed(0))
    assert drawn.mean(0).tolist() == pytest.approx([1, -3], abs=0.03)
    assert drawn.std(0).tolist() == pytest.approx([0.5, 2], rel=0.02)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=5))
def test_standardising_in_pieces_equals_all_at_once(pieces):
    x = torch.randn(sum(pieces), 4, dtype=torch.float64) * torch.tensor(
        [1, 1e-6, 1e3, 0]
    ) + torch.tensor([1e9, 0, 5, 7])
    layer = inputs.Standardise(4, wide=True)
    for piece in x.split(pieces):
        layer.fit(piece)
    expected = ((x - x.mean(0)) / x.std(0, correction=0)).nan_to_num().float()
    assert torch.allclose(layer(x), expected, atol=1e-3)


def test_one_hot_with_starts():
    layer = inputs.OneHot([2, 3], [5, -1])
    assert layer(torch.tensor([[6, -1], [5, 1]])).tolist() == [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
def test_every_layout_of_a_picture_gives_the_same_planes(dtype):
    stack = torch.randint(256, (3, 2, 3, 5, 7)).to(dtype)  # batch, frames, colours, height, width
    planes = stack.flatten(1, 2)
    for x, last in [
        (stack, False),
        (stack.permute(0, 1, 3, 4, 2), True),
        (planes, False),
        (planes.permute(0, 2, 3, 1), True),
    ]:
        x = x.contiguous()
        before = x.clone()
        assert torch.allclose(inputs.Pixels(x.shape[1:], last)(x), planes.float() / 255)
        assert torch.equal(x, before)


def test_fitted_pixels_lose_their_background():
    x = torch.full((64, 1, 6, 6), 87, dtype=torch.uint8)
    x[::2, 0, 2, 3] = 235
    layer = inputs.Pixels((1, 6, 6), False)
    layer.fit(x)
    assert layer(x).count_nonzero() == 64
    assert layer(x).square().mean().item() == pytest.approx(1, rel=1e-4)
