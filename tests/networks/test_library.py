"""The course's modules, on worked numbers."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions, nn

from canter.networks import conv, decoding, gan, regularisers, supervised
from canter.networks.activations import ACTIVATIONS
from canter.networks.autoencoder import VAE, Autoencoder, gaussian_kl
from canter.networks.decoding import END, PAD, START
from canter.networks.encoder import Encoder
from canter.networks.inputs import Units
from canter.networks.mixture import GaussianMixture
from canter.networks.mlp import MLP
from canter.networks.recurrent import Recurrent
from canter.networks.seq2seq import EncoderDecoder, TextReader
from canter.networks.sequences import LanguageModel, SequenceToOne, SequenceToSequence

T = torch.tensor
CORNERS = T([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def linear(weight, bias=None):
    layer = nn.Linear(len(weight[0]), len(weight))
    layer.weight.data, layer.bias.data = T(weight), T(bias or [0.0] * len(weight))
    return layer


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "step": [0, 1, 1, 1],
        "sign": [-1, 1, 1, 1],
        "identity": [-2, 0, 3, 1],
        "sigmoid": [1 / (1 + math.exp(-x)) for x in (-2, 0, 3, 1)],
        "tanh": [math.tanh(x) for x in (-2, 0, 3, 1)],
        "relu": [0, 0, 3, 1],
        "leaky-relu": [-0.2, 0, 3, 1],
        "elu": [math.exp(-2) - 1, 0, 3, 1],
        "maxout": [0, 3],
    }.items(),
)
def test_activations(name, expected):
    assert ACTIVATIONS[name]()(T([[-2.0, 0, 3, 1]]))[0].tolist() == pytest.approx(expected)
    assert MLP(4, [3, 5], ACTIVATIONS[name], layer_norm=True)(torch.ones(2, 4)).shape == (2, 5)


def test_xor_with_the_textbooks_weights_and_its_gradient_example():
    network = MLP(2, [2])
    network[0] = linear([[1.0, 1], [1, 1]], [0.0, -1])
    assert linear([[1.0, -2]])(network(CORNERS)).ravel().tolist() == [0, 1, 1, 0]
    v = T([-2.0, 5, -4], requires_grad=True)
    assert torch.autograd.grad((v[0] + v[1]) * v[2], v)[0].tolist() == [-4, -4, 3]


@pytest.mark.parametrize(
    ("x", "y", "change"), [([2.0, 3], 0, -1), ([-2.0, 1], 1, 1), ([2.0, 3], 1, 0)]
)
def test_the_perceptrons_gradient_is_its_rule(x, y, change):
    unit = supervised.Perceptron(2)
    unit.head = linear([[1.0, 1]])
    unit.loss(T([x]), T([y]))[0].backward()
    assert (-unit.head.weight.grad).tolist() == [[change * x[0], change * x[1]]]
    assert -unit.head.bias.grad.item() == change


def test_the_three_losses():
    logistic = supervised.Classifier(1, 2)
    logistic.head = linear([[math.log(3)]])
    assert logistic.loss(T([[1.0], [1]]), T([1, 0]))[0].item() == pytest.approx(
        math.log(16 / 3) / 2
    )
    assert supervised.binary_cross_entropy(T([[math.log(3)]]), T([0]))[0].item() == pytest.approx(
        math.log(4)
    )
    assert supervised.cross_entropy(T([[1.0, 2, 5]]).log(), T([1]))[0].item() == pytest.approx(
        math.log(4)
    )
    assert supervised.squared_error(T([[1.0], [5]]), T([2.0, 2]))[0].item() == 5
    with pytest.raises(ValueError, match="shape"):
        supervised.squared_error(torch.ones(3, 3), torch.ones(3))


def test_penalties_and_dropping():
    assert [regularisers.p_norm([T([3.0, 0]), T([[-4.0]])], p).item() for p in (1, 2, 3)] == [
        7,
        25,
        91,
    ]
    zero = torch.zeros(1, requires_grad=True)
    assert torch.autograd.grad(regularisers.p_norm([zero], 0.5), zero)[0].isfinite()
    layer = regularisers.DropConnect(2, 1, 0.5).eval()
    layer.weight.data, layer.bias.data = T([[1.0, 10]]), T([0.0])
    samples = regularisers.dropout_samples(
        nn.Sequential(layer, nn.BatchNorm1d(1, 0)).eval(), torch.ones(1, 2), 2000
    )
    assert set(samples.ravel().tolist()) == {0, 2, 20, 22} and layer(torch.ones(1, 2)).item() == 11
    assert samples.mean().item() == pytest.approx(11, abs=0.7)


@pytest.mark.parametrize("body", ["cnn", "resnet"])
@pytest.mark.parametrize("shape", [(1, 5, 5), (3, 8, 21), (2, 33, 33)])
def test_convolutions_take_and_give_any_size(body, shape):
    encoder = Encoder(shape, "chw", body, code_size=3)
    assert conv.ConvDecoder(3, shape)(encoder(torch.rand(2, *shape))).shape == (2, *shape)
    assert gan.UNet(shape[0], 2)(torch.rand(1, *shape)).shape == (1, 2, *shape[1:])


def test_a_residual_block_passes_its_input_on():
    block, x = conv.ResidualBlock(2, 2), torch.rand(3, 2, 4, 4)
    nn.init.zeros_(block.change[-1].weight)
    assert torch.equal(block(x), x)


def test_a_frozen_encoder_does_not_train():
    encoder = Encoder((8, 8), "chw", "cnn", dropout=0.5).freeze().train()
    x = torch.rand(4, 8, 8)
    assert torch.equal(encoder(x), encoder(x)) and not encoder(x).requires_grad


def test_autoencoder_penalties_on_worked_numbers():
    """The code of (1, 2) is (7, −2), and that is rebuilt as it is: errors of 6 and 4."""
    parts = linear([[1.0, 3], [2, -2]]), nn.Identity(), Units((2,))
    losses = [
        Autoencoder(*parts, *weights).loss(T([[1.0, 2]]))[0].item()
        for weights in ((0, 0), (1, 0), (0, 1))
    ]
    assert losses == [26, 26 + 9, 26 + 18]


def test_the_vaes_kl_and_elbo_equal_their_definitions():
    mean, log_variance = torch.randn(2, 5, 3)
    posterior, prior = (
        distributions.Normal(mean, (log_variance / 2).exp()),
        distributions.Normal(0, 1),
    )
    assert torch.allclose(
        gaussian_kl(mean, log_variance), distributions.kl_divergence(posterior, prior).sum(1)
    )
    assert gaussian_kl(T([[2.0]]), T([[math.log(4)]])).item() == pytest.approx(3.5 - math.log(2))
    units = Units((1,))
    units.fit(T([[-3.0], [3]]))
    vae = VAE(linear([[0.0], [0]], [0.5, -1.0]), linear([[2.0]]), units, 1)
    z = 0.5 + math.exp(-0.5) * torch.randn(200_000)
    likelihood = distributions.Normal(6 * z, 3 * math.exp(-1)).log_prob(T(4.0)).mean()
    expected = likelihood - gaussian_kl(T([[0.5]]), T([[-1.0]]))
    assert vae.loss(torch.full((200_000, 1), 4.0))[1]["elbo"].mean().item() == pytest.approx(
        expected.item(), rel=0.02
    )


def test_adversarial_losses_on_worked_numbers():
    real, fake = T([0.8]).logit(), T([0.25]).logit()
    assert gan.discriminator_loss(real, fake).item() == pytest.approx(-math.log(0.8 * 0.75))
    assert gan.generator_loss(fake).item() == pytest.approx(math.log(4))
    model, x = gan.Pix2Pix((1, 8, 8), 1, l1_weight=100), torch.zeros(2, 1, 8, 8)
    nn.init.zeros_(model.discriminator[-1].weight), nn.init.zeros_(model.discriminator[-1].bias)
    assert model.generator_loss(x, x + 0.5)[0].item() == pytest.approx(math.log(2) + 50)


@given(st.integers(0, 99), st.integers(1, 5), st.booleans())
def test_em_never_lowers_the_likelihood(seed, components, repeated):
    torch.manual_seed(seed)
    x = torch.randn(40, 2).double() * T([1e3, 1e-3])
    x, mixture = x[torch.arange(40) % 6] if repeated else x, GaussianMixture(components, 2)
    mixture.start(x, tries=1)
    losses = [mixture.improve(x)[0].item() for _ in range(15)]
    assert all(after <= before + 1e-7 for before, after in itertools.pairwise(losses))


def test_one_gaussian_is_the_datas_own_and_samples_follow_it():
    x, mixture = (torch.randn(500, 2) @ T([[3.0, 1], [0, 2]]) + 7).double(), GaussianMixture(1, 2)
    mixture.start(x)
    exact = distributions.MultivariateNormal(x.mean(0), x.T.cov(correction=0))
    assert torch.allclose(mixture.log_prob(x), exact.log_prob(x))
    assert torch.allclose(mixture.sample(100_000).T.cov(), exact.covariance_matrix, atol=0.15)


@pytest.mark.parametrize("cell", ["rnn", "lstm", "gru"])
def test_truncation_keeps_the_outputs_and_cuts_the_gradient(cell):
    whole, cut = Recurrent(2, 3, cell, 2), Recurrent(2, 3, cell, 2, truncate=3)
    cut.load_state_dict(whole.state_dict())
    x, lengths = torch.randn(3, 8, 2, requires_grad=True), T([8, 2, 6])
    for ours, theirs in zip(cut(x, None, lengths), whole(x, None, lengths), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-6)
    reach = [
        torch.autograd.grad(r(x)[0][0, 4].sum(), x)[0][0].any(1).nonzero().ravel().tolist()
        for r in (whole, cut)
    ]
    assert reach == [[0, 1, 2, 3, 4], [3, 4]]


@pytest.mark.parametrize("bidirectional", [False, True])
def test_padding_changes_no_sequence_models_loss(bidirectional):
    layer, x, lengths = Recurrent(2, 3, "gru", 2, bidirectional), torch.randn(2, 5, 2), T([5, 2])
    one, each, y = SequenceToOne(layer, 4), SequenceToSequence(layer, 4), torch.randint(4, (2, 5))
    assert torch.allclose(one(x, lengths)[1], one(x[1:, :2])[0], atol=1e-6)
    apart = 5 * each.loss(x[:1], y[:1])[0] + 2 * each.loss(x[1:, :2], y[1:, :2])[0]
    assert each.loss(x, y, lengths)[0].item() == pytest.approx(apart.item() / 7)


@pytest.mark.parametrize("attention", [False, True])
def test_padding_changes_no_translation(attention):
    model = EncoderDecoder(TextReader(9, 4, 5), 9, 4, 6, attention=attention)
    x, y = T([[4, 5, 6, 7], [8, 4, PAD, PAD]]), T([[5, 6, END], [7, END, PAD]])
    logits, weights = model(x, y)
    assert torch.allclose(logits[1, :2], model(x[1:, :2], y[1:, :2])[0][0], atol=1e-6)
    assert not attention or (not weights[1, :, 2:].any() and torch.allclose(weights.sum(2), T(1.0)))
    assert torch.equal(model.generate(x, 1)[:, 0], logits[:, 0, END:].argmax(1) + END)


def test_the_chain_rule_sums_to_one_and_prompts_of_any_length_are_continued():
    model = LanguageModel(5, 3, 4)
    every = T(list(itertools.product(range(1, 5), repeat=2)))
    first, second = model(every).softmax(2).gather(2, every[:, :, None])[:, :, 0].T
    assert torch.allclose(model.log_likelihood(every).exp(), first * second)
    model.head[1].weight.data *= 30
    prompts = T([[4, 3, 4], [3, PAD, PAD], [PAD] * 3])
    expected = [model(T([[*p[p > 0], 4]]))[0, -1, END:].argmax() + END for p in prompts]
    assert model.generate(prompts, 1).ravel().tolist() == expected


CHAIN = np.zeros((6, 6))
CHAIN[START, 4:], CHAIN[4, 2:], CHAIN[5, 2:], CHAIN[[0, 2, 3], END] = (
    (0.6, 0.4),
    (0.4, 0, 0.3, 0.3),
    (0.9, 0, 0.1, 0),
    1,
)


def follow(latest, state):
    return T(CHAIN).float().log()[latest], state


def test_beam_search_finds_what_greedy_decoding_misses_and_sampling_follows_the_model():
    """4 then the end has probability 0.24, and 5 then the end 0.36."""
    starts = torch.full((4000,), START)
    assert decoding.decode(follow, starts[:2], (), 9).tolist() == [[4, END]] * 2
    assert decoding.decode(follow, starts[:2], (), 9, "beam", 2).tolist() == [[5, END]] * 2
    sampled = decoding.decode(follow, starts, (), 3, "sample")
    assert (sampled == T([5, END, PAD])).all(1).float().mean().item() == pytest.approx(
        0.36, abs=0.025
    )


@given(st.integers(0, 30))
def test_a_wide_beam_is_exhaustive(seed):
    torch.manual_seed(seed)
    model = LanguageModel(5, 3, 4)
    model.head[1].weight.data *= 8
    every = [
        s
        for s in itertools.product((PAD, END, 3, 4), repeat=3)
        if all((b == PAD) == (a in (END, PAD)) for a, b in itertools.pairwise((START, *s)))
    ]
    found = model.generate(T([[PAD]]), 3, method="beam", beams=27)
    assert model.log_likelihood(found).item() == pytest.approx(
        model.log_likelihood(T(every)).max().item(), abs=1e-5
    )
