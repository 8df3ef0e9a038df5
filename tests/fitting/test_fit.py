"""The one loop: its modes, stopping rules and penalties, its folder, and its commands."""

import copy
import itertools
import json
import os
import signal
from pathlib import Path

import library_data as made
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import fit, rows, same
from torch import nn

import canter
from canter.agents import stored
from canter.errors import Diverged, FileError, SettingError
from canter.networks.mlp import MLP
from canter.scripts.main import main

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3)).astype(np.float32)
Y = X @ np.float32([2, 0, -1]) + RNG.normal(0, 0.1, 100).astype(np.float32)
ALL = {"test_fraction": 0, "validation_fraction": 0}
SGD = ALL | {
    "optimizer": "sgd",
    "lr_schedule": "constant",
    "max_grad_norm": None,
    "batch_mode": "full",
}


@pytest.mark.parametrize(("mode", "updates"), [("single", 200), ("minibatch", 8), ("full", 2)])
def test_each_mode_sees_every_row_once_an_epoch(mode, updates):
    layer, seen = nn.Linear(3, 1), []
    layer.register_forward_pre_hook(lambda m, x: seen.extend(x[0][:, 0].tolist() * m.training))
    assert (
        fit(layer, (X, Y), epochs=2, batch_mode=mode, batch_size=25, **ALL).metrics["updates"]
        == updates
    )
    assert (
        sorted(seen[:100]) == sorted(seen[100:]) == sorted(X[:, 0].tolist())
        and seen[:100] != seen[100:]
    )


@pytest.mark.parametrize("optimizer", ["sgd", "rmsprop", "adagrad", "adam"])
def test_each_optimiser_finds_the_least_squares_line(optimizer):
    layer, rate = nn.Linear(3, 1), 0.5 if optimizer == "adagrad" else 0.02
    fit(layer, (X, Y), optimizer=optimizer, learning_rate=rate, momentum=0.5, epochs=600, **ALL)
    assert layer.weight[0].tolist() == pytest.approx([2, 0, -1], abs=0.05)


def test_an_l2_penalty_is_ridge_regression_and_l1_clears_a_useless_weight():
    ridge, lasso = nn.Linear(3, 1, bias=False), nn.Linear(3, 1, bias=False)
    fit(ridge, (X, Y), weight_penalty=0.5, learning_rate=0.1, epochs=100, **SGD)
    exact = np.linalg.solve(X.T @ X / 100 + 0.5 * np.eye(3), X.T @ Y / 100)
    assert ridge.weight[0].tolist() == pytest.approx(exact, abs=1e-4)
    fit(lasso, (X, Y), weight_penalty=0.5, weight_norm=1, learning_rate=0.02, epochs=400, **ALL)
    assert abs(lasso.weight[0, 1]) < 2e-3 and 1.6 < lasso.weight[0, 0] < 1.9


def test_an_activation_penalty_is_added_as_defined():
    network = nn.Sequential(MLP(3, [5], nn.Tanh), nn.Linear(5, 1))
    x = torch.from_numpy(X)
    expected = (network(x)[:, 0] - torch.from_numpy(Y)).square().mean() + 2 * network[0](
        x
    ).abs().pow(3).sum(1).mean()
    run = fit(network, (X, Y), activation_penalty=2, activation_norm=3, epochs=1, **SGD)
    assert rows(run.path)[0]["loss"] == pytest.approx(expected.item())


@pytest.mark.parametrize("rule", ["min_gradient_norm", "min_loss_change"])
def test_training_stops_at_the_first_epoch_that_meets_a_rule(rule):
    run = fit(nn.Linear(3, 1), (X, Y), learning_rate=0.1, epochs=200, **{rule: 1e-3}, **SGD)
    norms, losses = zip(
        *((row["gradient_norm"], row["loss"]) for row in rows(run.path)), strict=True
    )
    *earlier, last = norms if "gradient" in rule else -np.diff(losses)
    assert run.metrics["stopped"] == rule and last < 1e-3 <= min(earlier)


def test_early_stopping_waits_and_restores_the_best_weights():
    weights = {}

    def keep(status):
        weights[status.row["epoch"]] = copy.deepcopy(status.policy.module.state_dict())

    noise = RNG.normal(size=100)
    run = fit("mlp", (X, Y + 3 * noise), patience=7, epochs=200, dropout=0, callbacks=[keep])
    best = min(
        (row for row in rows(run.path) if row["kind"] == "eval"), key=lambda row: row["loss"]
    )
    assert (run.metrics["stopped"], run.metrics["epochs"]) == ("patience", best["epoch"] + 7)
    assert same(canter.load(run.path).module.state_dict(), weights[best["epoch"]])


def test_nothing_is_learned_from_the_test_rows():
    x = X.astype(float)
    test = np.isin(x[:, 0], made.split_of("mlp", (x, Y))[1].x[:, 0])
    spoilt = (np.where(test[:, None], 1e6, x), np.where(test, -1e6, Y))
    assert same(
        *(fit("mlp", data, epochs=3).model.module.state_dict() for data in ((x, Y), spoilt))
    )


def test_folds_start_afresh_and_leave_the_fit_as_it_was():
    plain, folded = (fit("mlp", (X, Y), epochs=30, folds=k) for k in (None, 4))
    assert same(plain.model.module.state_dict(), folded.model.module.state_dict())
    scores = folded.metrics["cv_r2_folds"]
    assert len(set(scores)) == 4 and folded.metrics["cv_r2"] == pytest.approx(np.mean(scores))


def test_the_folder_holds_the_fit_and_its_config_repeats_it():
    run = fit("mlp", made.table("iris", Path()), target="target", epochs=5)
    names = {"canter.json", "config.yaml", "metrics.jsonl", "summary.json", "model.safetensors"}
    assert set(os.listdir(run.path)) - {".lock"} == names | {
        "checkpoint.zip",
        "loss.png",
        "confusion.png",
    }
    again = canter.fit(config=run.path / "config.yaml", progress=False)
    assert rows(again.path) == rows(run.path) and again.path != run.path
    with pytest.raises(FileError, match="already holds"):
        fit("mlp", (X, Y), out=run.path)
    with pytest.raises(SettingError, match="use canter predict"):
        canter.training.api.load_policy(run.path)


@pytest.mark.parametrize("model", ["mlp", "gan", "vae"])
def test_stopped_inside_an_epoch_and_resumed_equals_unbroken(model, monkeypatch):
    np.savez("d.npz", x=X, y=Y)
    settings = {"epochs": 6, "batch_size": 10, "net_arch": [8]}
    unbroken = fit(model, "d.npz", **settings)
    loop, calls = canter.training.fitting.loop.Loop, itertools.count()
    update = loop._update

    def interrupted(self, batch):
        update(self, batch)
        if next(calls) == 17:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(loop, "_update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(model, "d.npz", out="a", **settings)
    np.savez("other.npz", x=X + 1, y=Y)
    with pytest.raises(FileError, match="not what a was being fitted on"):
        canter.resume("a", data="other.npz")
    assert main(["resume", "a"]) == 0 and rows("a") == rows(unbroken.path)
    assert same(canter.load("a").module.state_dict(), unbroken.model.module.state_dict())


def test_your_own_module_is_fitted_in_place_and_loads_into_one_like_it():
    layer = nn.Linear(3, 2)
    run = fit(layer, (X, (Y > 0).astype(int)), epochs=200, learning_rate=0.1)
    assert run.metrics["test_accuracy"] >= 0.9
    assert np.allclose(
        canter.load(run, model=nn.Linear(3, 2)).predict(X), layer(torch.from_numpy(X)).detach()
    )
    with pytest.raises(SettingError, match=r"as model=\.\.\."):
        canter.load(run)


def test_a_model_file_cannot_claim_more_than_it_holds():
    model = fit("mlp", (X, Y), epochs=1).model
    description = {"name": "mlp", "config": {"net_arch": [60_000] * 3}, "spec": model.spec}
    Path("forged").write_bytes(stored.pack("model", description, model.module.state_dict()))
    with pytest.raises(FileError, match="more weights than it holds"):
        canter.load("forged")


def test_divergence_is_an_error():
    with pytest.raises(Diverged, match="lower learning_rate"):
        fit(nn.Linear(3, 1), (X, Y), learning_rate=1e3, epochs=100, **SGD)


@pytest.mark.parametrize(
    ("model", "data", "settings", "words"),
    [
        ("mpl", (X, Y), {}, "did you mean 'mlp'"),
        ("mlp", (X, Y), {"epoch": 3}, "did you mean 'epochs'"),
        ("mlp", X, {}, "name what to predict"),
        ("mlp", (X, Y[1:]), {}, "'x' has 100 and 'y' has 99"),
        ("mlp", (np.where(X > 2, np.nan, X), Y), {}, r"x\[\d+, \d\] is nan"),
        ("mlp", (X, np.arange(100) % 30), {}, "could be classes or amounts"),
        ("mlp", (X, Y), {"folds": 500}, "can be cut only 80 ways"),
        ("mlp", "nothing.npz", {}, "cannot read nothing.npz"),
        ("mlp", {"a": X, "b": X, "y": Y}, {}, "name one in inputs"),
        ("logistic", (X, Y), {}, "not a set of classes"),
        ("cnn", (X, Y), {}, "give an image_shape"),
        ("cnn", (X, Y), {"net_arch": [7]}, "would do nothing for a cnn"),
        ("pix2pix", X, {}, "two arrays of pictures"),
        ("seq2seq", ["a\tb", "c"], {}, "row 2"),
        ("language-model", [""], {}, "no text"),
        ("clone", {"obs": X, "action": Y}, {}, "give env"),
        ("clone", {"obs": X, "action": Y}, {"env": "CartPole-v1"}, r"shape \(100, 3\)"),
        ("mixture", X, {"batch_mode": "single"}, "needs batch_mode full"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_mistake_gets_one_line_and_leaves_no_folder(model, data, settings, words):
    with pytest.raises(canter.CanterError, match=words):
        fit(model, data, **settings)
    assert os.listdir() == []


def test_an_npz_with_pickled_objects_is_refused():
    np.savez("d.npz", x=np.array([{}, {}]), y=np.arange(2))
    with pytest.raises(FileError, match="cannot read array 'x'"):
        fit("mlp", "d.npz")


def test_the_commands_give_json_and_predictions_whose_labels_stay_text(capsys):
    labels = ["=1+1" if y > 0 else r"$\oops{$" for y in Y]
    lines = [f"{x[0]};{x[2]};{label}".replace(".", ",") for x, label in zip(X, labels, strict=True)]
    Path("t.csv").write_text("\n".join(["a;_b;@kind", *lines]))
    assert (
        main(["fit", "mlp", "t.csv", "--target", "@kind", "--out", "a", "--json", "--epochs=60"])
        == 0
    )
    assert (
        json.loads(capsys.readouterr().out)["test_accuracy"] >= 0.9
        and Path("a/boundary.png").exists()
    )
    Path("new.csv").write_text("_b,a\n-2,2\n2,-2\n")
    assert main(["predict", "a", "new.csv", "--interval", "0.9"]) == 0
    header, first, second = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert (header[0], first[0], second[0]) == ("'@kind", "'=1+1", r"$\oops{$")
    assert 0.5 < float(first[2]) <= float(first[3]) <= 1
    assert main(["predict", "a", "new.csv", "--out", "t.csv"]) == 1
    assert main(["predict", "a", "new.csv", "--beams", "2"]) == main(["predict", "a"]) == 2


def test_your_own_module_gets_every_array_in_fitting_and_in_predicting():
    class Shifted(nn.Linear):
        def forward(self, x, shift):
            return super().forward(x)[:, 0] + shift

        def loss(self, x, y, shift):
            return (self(x, shift) - y).square().mean(), {}

    np.savez("d.npz", x=X, shift=np.arange(100.0), y=Y + np.arange(100))
    model = fit(Shifted(3, 1), "d.npz", epochs=100, learning_rate=0.1).model
    assert model.predict("d.npz") == pytest.approx(Y + np.arange(100), abs=0.5)
    with pytest.raises(FileError, match="unknown array 'shift'"):
        model.predict(X)


def test_a_frame_beside_its_targets_keeps_its_names_and_one_hot_targets_are_classes():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "g": np.where(Y > 0, "AA", "Aa")})
    model = fit(
        "logistic", (frame, np.where(Y > 0, "None", "some")), epochs=20, match_case=True
    ).model
    assert (model.predict(frame[["g", "b", "a"]]) == np.where(Y > 0, "None", "some")).all()
    assert "test_accuracy" in fit("mlp", (X, np.eye(2)[(Y > 0) * 1]), epochs=1).metrics
    samples = fit("mixture", frame, match_case=True).model.sample_columns(50, 0)
    assert list(samples) == ["a", "b", "g"] and set(samples["g"]) == {"AA", "Aa"}


def test_an_encoder_that_has_seen_the_targets_keeps_its_split():
    source = fit("mlp", (X, Y), epochs=1).path
    assert fit("mlp", (X, Y), encoder=source, epochs=1).metrics["test_rows"] == 20
    for change in ({"seed": 1}, {"folds": 3}):
        with pytest.raises(SettingError, match="these very targets"):
            fit("mlp", (X, Y), encoder=source, **change)
