"""Short versions of benchmarks/library.py: each model learns, loads and applies to new data."""

from pathlib import Path

import library_data as made
import numpy as np
import pytest
import torch
from helpers import fit, same
from library import bigram_perplexity, matrix
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import canter
from canter.networks.recurrent import Recurrent
from canter.networks.sequences import SequenceToOne
from canter.scripts.main import main

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
IMAGES, LABELS = made.digits()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("truth", "separable"), [([0, 0, 0, 1], True), ([0, 1, 1, 1], True), ([0, 1, 1, 0], False)]
)
def test_the_perceptron_learns_and_and_or_and_reports_xor(truth, separable, capsys):
    run = canter.fit("perceptron", (CORNERS, truth), epochs=100)
    assert run.metrics["converged"] == separable == (run.model.predict(CORNERS).tolist() == truth)
    assert ("did not converge" in capsys.readouterr().out) != separable


def test_an_mlp_learns_xor():
    assert fit("mlp", (CORNERS, [0, 1, 1, 0]), epochs=200).model.predict(CORNERS).tolist() == [
        0,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("model", ["perceptron", "logistic"])
def test_the_radial_map_separates_rings(model, rng):
    outer, angle = rng.integers(2, size=200), rng.uniform(0, 2 * np.pi, 200)
    points = (1 + outer + rng.normal(0, 0.05, 200))[:, None] * np.stack(
        [np.cos(angle), np.sin(angle)], 1
    )
    plain, mapped = (
        fit(model, (points, outer), feature_map=m, epochs=100).metrics["test_accuracy"]
        for m in ("none", "radial")
    )
    assert plain < 0.8 and mapped == 1


@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_logistic_regression_is_as_good_as_scikit_learns(name):
    path = made.table(name, Path())
    run, (train, test) = (
        fit("logistic", path, target="target"),
        made.split_of("logistic", path, target="target"),
    )
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(matrix(train), train.y)
    assert run.metrics["test_accuracy"] >= peer.score(matrix(test), test.y) - 1.5 / len(test)
    model = canter.load(run.path)
    assert (
        model.predict(path) == np.array(model.classes)[model.probabilities(path).argmax(1)]
    ).all()


def test_the_mixture_is_as_likely_as_scikit_learns():
    path = made.table("iris", Path())
    run, (train, test) = (
        fit("mixture", path, target="target"),
        made.split_of("mixture", path, target="target"),
    )
    peer = GaussianMixture(3, tol=1e-6, n_init=4, random_state=0).fit(matrix(train))
    assert run.metrics["test_log_likelihood"] == pytest.approx(peer.score(matrix(test)), rel=0.01)
    assert len(set(canter.load(run.path).predict(path)[:50])) == 1  # the first species stands apart


@pytest.mark.parametrize("model", ["mlp", "cnn", "resnet"])
def test_digits_are_classified(model):
    run = fit(model, {"images": IMAGES, "labels": LABELS}, epochs=15 if model == "mlp" else 5)
    assert run.metrics["test_accuracy"] > 0.95
    assert (canter.load(run.path).predict(IMAGES[:50].reshape(50, 64)) == LABELS[:50]).mean() > 0.9


def test_regression_answers_in_the_targets_units_with_intervals():
    path = made.table("diabetes", Path())
    run = fit("mlp", path, target="target")
    model = canter.load(run.path)
    assert run.metrics["test_r2"] > 0.3 and model.predict(path).mean() == pytest.approx(
        152, rel=0.05
    )
    low, high = model.intervals(path, 0.98)[:, :, 0]
    assert ((low < model.predict(path)) & (model.predict(path) < high)).mean() > 0.99


@pytest.mark.parametrize("model", ["autoencoder", "vae"])
def test_an_autoencoder_beats_pca_and_its_encoder_takes_a_new_head(model):
    run = fit(model, IMAGES, code_size=4, epochs=40)
    train, test = (d.x.reshape(-1, 64) for d in made.split_of(model, IMAGES))
    pca, loaded = PCA(4).fit(train), canter.load(run.path)
    assert (
        run.metrics["test_squared_error"]
        < np.square(pca.inverse_transform(pca.transform(test)) - test).mean()
    )
    assert loaded.encode(IMAGES[:3]).shape == (3, 4) and loaded.predict(IMAGES[:3]).shape == (
        3,
        8,
        8,
    )
    for frozen in (True, False):
        head = fit("mlp", (IMAGES, LABELS), encoder=run.path, freeze_encoder=frozen, epochs=8)
        kept = same(canter.load(head.path).base.state_dict(), loaded.encoder().state_dict())
        assert kept == frozen and head.metrics["test_accuracy"] > 0.8


def test_the_penalties_shrink_the_code_and_its_slope():
    def sizes(**settings):
        encoder = fit(
            "autoencoder", IMAGES[:400], epochs=10, net_arch=[32], **settings
        ).model.encoder()
        x = torch.from_numpy(IMAGES[:20])
        return encoder(x).abs().mean(), torch.autograd.functional.jacobian(encoder, x).norm()

    plain = sizes()
    assert sizes(sparsity=0.1)[0] < plain[0] / 2 and sizes(contraction=1)[1] < plain[1] / 2


@pytest.mark.parametrize("model", ["vae", "gan"])
@pytest.mark.parametrize("shape", [(33, 40, 3), (2, 64, 64)])
def test_large_pictures_go_through_convolutions_in_their_own_layout(model, shape, rng):
    run = fit(model, rng.integers(256, size=(24, *shape), dtype=np.uint8), epochs=1)
    assert main(["predict", str(run.path), "--samples", "3", "--out", "s.npz"]) == 0
    assert np.load("s.npz")["sample"].shape == (3, *shape)


def test_a_gan_covers_the_ring(rng):
    points, centres = made.ring(4000, rng)
    model = canter.load(fit("gan", points, updates=1200, net_arch=[64] * 3).path)
    samples = model.sample(2000)
    assert (
        np.bincount(np.linalg.norm(samples[:, None] - centres, axis=2).argmin(1), minlength=8).min()
        > 100
    )
    assert np.median(np.linalg.norm(samples, axis=1)) == pytest.approx(2, abs=0.2)
    assert (model.sample(5, seed=1) == model.sample(5, seed=1)).all()


def test_pix2pix_learns_motion(rng):
    frames = np.zeros((300, 3, 16, 16), np.uint8)
    for stack, (row, column), way in zip(
        frames, rng.integers(4, 10, (300, 2)), rng.choice([-2, 2], 300), strict=True
    ):
        for t in range(3):
            stack[t, row : row + 2, column + way * t : column + way * t + 2] = 255
    run = fit("pix2pix", (frames[:, :2], frames[:, 2]), updates=400)
    assert run.metrics["test_squared_error"] < run.metrics["test_copy_squared_error"] / 4
    assert canter.load(run.path).predict(frames[:5, :2]).shape == (5, 16, 16)


def test_a_language_model_beats_bigrams_and_writes(capsys):
    Path("text.txt").write_text(made.manual()[:40_000], "utf-8")
    run = fit("language-model", "text.txt", updates=200, hidden_size=64, learning_rate=2e-2)
    train, test = (data.x.tolist() for data in made.split_of("language-model", "text.txt"))
    assert run.metrics["test_perplexity"] < bigram_perplexity(train, test)
    model = canter.load(run.path)
    assert np.diff(model.log_likelihood(["eht noitcnuf", "the function"])) > 5
    assert model.sample(2, seed=1, length=30) == model.sample(2, seed=1, length=30)
    assert main(["predict", str(run.path), "--samples", "2", "--length", "20"]) == 0
    assert [len(x.replace(r"\n", " ")) for x in capsys.readouterr().out.splitlines()] == [20, 20]


def test_seq2seq_reverses_better_with_attention(rng, capsys):
    Path("pairs.tsv").write_text("\n".join(map("\t".join, made.reversals(4000, 8, rng))))
    settings = {"updates": 450, "hidden_size": 64, "learning_rate": 1e-2}
    looking, plain = (fit("seq2seq", "pairs.tsv", attention=on, **settings) for on in (True, False))
    assert looking.metrics["test_accuracy"] > max(0.9, plain.metrics["test_accuracy"])
    Path("new.txt").write_text("abcde\nkgb\n")
    assert main(["predict", str(looking.path), "new.txt", "--decoding", "beam"]) == 0
    assert capsys.readouterr().out == "edcba\nbgk\n" and (looking.path / "attention.png").exists()


def test_pictures_get_captions(rng):
    data = made.shapes(800, rng)
    run = fit("seq2seq", data, updates=450, hidden_size=64, batch_size=32)
    assert run.metrics["test_accuracy"] > 0.6
    assert (
        np.mean(canter.load(run.path).predict(data["images"][:20]) == data["captions"][:20]) > 0.6
    )


@pytest.mark.parametrize(("cell", "learns"), [("lstm", True), ("gru", True), ("rnn", False)])
def test_gates_bridge_a_delay_that_tanh_does_not(cell, learns, rng):
    module = SequenceToOne(Recurrent(2, 16, cell), 1)
    run = fit(module, made.adding(2000, 30, rng), updates=600, learning_rate=3e-2, max_grad_norm=1)
    assert run.metrics["test_loss"] < 0.03 if learns else run.metrics["test_loss"] > 0.1
