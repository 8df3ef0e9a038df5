"""Fits every model of the network library with its default settings, on held-out data, and prints
the tables of docs/performance.md.

    python benchmarks/library.py                  # everything
    python benchmarks/library.py --only gan vae   # some; the pictures stay in build/library
"""

import argparse
import collections
import functools
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import library_data as made
import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import FIRST_SEED, PONG
from torch import nn

import canter
from canter.networks.recurrent import Recurrent
from canter.networks.sequences import SequenceToOne
from canter.training.fitting import splits
from canter.training.fitting.api import Job

FOLDER = Path(__file__).parents[1] / "build" / "library"
Rows = Iterator[tuple[str, str, str]]  # what was fitted, its result, and what that is held against
CHECKS: dict[str, Callable[[int], Rows]] = {}
_numbers = itertools.count()


def check(function: Callable[[int], Rows]) -> Callable[[int], Rows]:
    CHECKS[function.__name__] = function
    return function


def fit(model: Any, data: Any, seed: int, **settings: Any) -> canter.Fit:
    out = FOLDER / f"{model if isinstance(model, str) else 'own'}-{os.getpid()}-{next(_numbers)}"
    return canter.fit(model, data, seed=seed, out=out, progress=False, **settings)


def matrix(data: Any) -> np.ndarray:
    return np.stack(list(data.x.values()), axis=1)


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})"


@check
def linear(first: int) -> Rows:
    for name in ("breast_cancer", "digits"):
        path, ours, theirs = made.table(name, FOLDER), [], []
        for seed in range(first, first + 5):
            ours.append(fit("logistic", path, seed, target="target").metrics["test_accuracy"])
            train, test = made.split_of("logistic", path, seed=seed, target="target")
            peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            theirs.append(peer.fit(matrix(train), train.y).score(matrix(test), test.y))
        yield f"`logistic` {name}", spread(ours), f"scikit-learn {spread(theirs)}"


@check
def mixture(first: int) -> Rows:
    path, ours, theirs = made.table("iris", FOLDER), [], []
    for seed in range(first, first + 5):
        ours.append(fit("mixture", path, seed, target="target").metrics["test_log_likelihood"])
        train, test = made.split_of("mixture", path, seed=seed, target="target")
        peer = GaussianMixture(3, tol=1e-6, n_init=4, random_state=seed)
        theirs.append(peer.fit(matrix(train)).score(matrix(test)))
    yield (
        "`mixture` iris",
        f"log-likelihood {np.mean(ours):.4f}",
        f"scikit-learn {np.mean(theirs):.4f}",
    )


@check
def classifiers(first: int) -> Rows:
    for model in ("mlp", "cnn", "resnet"):
        data = made.table("digits", FOLDER) if model == "mlp" else made.digits()
        target = {"target": "target"} if model == "mlp" else {}
        fits = [fit(model, data, seed, **target) for seed in range(first, first + 5)]
        yield f"`{model}` digits", spread([f.metrics["test_accuracy"] for f in fits]), ""


@check
def regression(seed: int) -> Rows:
    path, settings = made.table("diabetes", FOLDER), {"target": "target", "test_fraction": 0}
    ours = fit("mlp", path, seed, folds=5, **settings).metrics["cv_r2"]
    job, theirs = Job({"model": "mlp", "data": path, "seed": seed, **settings}), []
    for rows in splits.folds(job.places, 5, 0, 0):
        train, _, test = (job.data[some] for some in rows)
        peer = make_pipeline(StandardScaler(), Ridge()).fit(matrix(train), train.y)
        theirs.append(peer.score(matrix(test), test.y))
    yield "`mlp` diabetes, 5 folds", f"R² {ours:.3f}", f"ridge regression {np.mean(theirs):.3f}"


@check
def autoencoders(seed: int) -> Rows:
    images, labels = made.digits()
    train, test = (d.x.reshape(len(d), -1) for d in made.split_of("vae", images, seed=seed))
    pca = PCA(8).fit(train)
    bar = f"PCA {np.square(pca.inverse_transform(pca.transform(test)) - test).mean():.2f}"
    for name in ("autoencoder", "vae"):
        run = fit(name, images, seed)
        yield (
            f"`{name}` digits, code of 8",
            f"squared error {run.metrics['test_squared_error']:.2f}",
            bar,
        )
    judge = KNeighborsClassifier(5).fit(images.reshape(-1, 64), labels)
    samples = run.model.sample(1000).reshape(-1, 64)
    votes, own = judge.predict_proba(samples), np.median(judge.kneighbors()[0][:, 0])
    told = f"{np.median(judge.kneighbors(samples)[0][:, 0]):.1f} from the nearest real digit"
    rarest = np.bincount(votes.argmax(1), minlength=10).min() / 1000
    yield "`vae` samples", f"{told}; the rarest digit is {rarest:.0%}", f"real ones {own:.1f}"


@check
def gan(first: int) -> Rows:
    covered = []
    for seed in range(first, first + 5):
        points, centres = made.ring(10_000, np.random.default_rng(seed))
        covered.append(made.modes_covered(fit("gan", points, seed).model.sample(4000), centres))
    yield "`gan` ring of 8 Gaussians", f"modes covered: {', '.join(map(str, covered))}", ""


@check
def pix2pix(seed: int) -> Rows:
    quick = {"steps": 5_100, "eval_interval": 0, "eval_episodes": 1, "progress": False}
    policy = canter.train(
        "dqn", PONG, out=FOLDER / f"pong-{os.getpid()}", seed=seed, **quick
    ).policy
    metrics = fit("pix2pix", canter.collect(policy, steps=10_000, epsilon=1), seed).metrics
    errors = (metrics["test_squared_error"], metrics["test_copy_squared_error"])
    yield "`pix2pix` next Pong frame", f"squared error {errors[0]:.1f}", f"copying {errors[1]:.1f}"


def bigram_perplexity(train: list[str], test: list[str]) -> float:
    """With add-k smoothing, at the k that suits the test rows best."""
    pairs, held = (
        collections.Counter(p for t in x for p in itertools.pairwise("\0" + t))
        for x in (train, test)
    )
    firsts, size = (
        collections.Counter("".join("\0" + t[:-1] for t in train)),
        len(set("".join(train))) + 1,
    )

    def perplexity(k: float) -> float:
        total = sum(
            n * math.log((pairs[p] + k) / (firsts[p[0]] + k * size)) for p, n in held.items()
        )
        return math.exp(-total / held.total())

    return min(map(perplexity, (0.003, 0.01, 0.03, 0.1, 0.3, 1)))


@check
def language(seed: int) -> Rows:
    (path := FOLDER / "manual.txt").write_text(made.manual(), "utf-8")
    ours = fit("language-model", path, seed).metrics["test_perplexity"]
    theirs = bigram_perplexity(
        *(d.x.tolist() for d in made.split_of("language-model", path, seed=seed))
    )
    yield (
        "`language-model` Python's manual",
        f"perplexity {ours:.2f} a character",
        f"bigrams {theirs:.2f}",
    )


@check
def reversal(seed: int) -> Rows:
    pairs = made.reversals(30_000, 20, np.random.default_rng(seed))
    ours, plain = (
        fit("seq2seq", pairs, seed, attention=on).metrics["test_accuracy"] for on in (1, 0)
    )
    yield (
        "`seq2seq` reversing 5 to 20 letters",
        f"{ours:.1%} exact",
        f"without attention {plain:.1%}",
    )


@check
def captions(seed: int) -> Rows:
    metrics = fit("seq2seq", made.shapes(5000, np.random.default_rng(seed)), seed).metrics
    yield "`seq2seq` captions of shapes", f"{metrics['test_accuracy']:.1%} exact", ""


@check
def delay(seed: int) -> Rows:
    data, errors = made.adding(10_000, 100, np.random.default_rng(seed)), {}
    for cell in ("lstm", "gru", "rnn"):
        torch.manual_seed(seed)
        module = SequenceToOne(Recurrent(2, 32, cell), 1)  # type: ignore[arg-type]
        settings = {"updates": 2000, "learning_rate": 1e-2, "max_grad_norm": 1}
        errors[cell] = fit(module, data, seed, **settings).metrics["test_loss"]
    told = f"squared error: LSTM {errors['lstm']:.4f}, GRU {errors['gru']:.4f}"
    yield "adding across 100 steps", told, f"tanh RNN {errors['rnn']:.3f}; a guess 0.167"


@check
def cloning(first: int) -> Rows:
    scores = []
    for seed in range(first, first + 5):
        out = FOLDER / f"expert-{os.getpid()}-{seed}"
        expert = canter.train("ppo", "CartPole-v1", seed=seed, out=out, progress=False).policy
        clone = fit("clone", canter.collect(expert, seed=seed), seed).model
        scores.append(canter.evaluate(clone, episodes=100).mean)
    yield "`clone` of a CartPole expert", f"return {min(scores):.0f} to {max(scores):.0f}", ""


def blobs(count: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(count, 20)).astype(np.float32)
    return x, (x[:, :3] * x[:, 3:6]).argmax(1)


@check
def speed(seed: int) -> Rows:
    x, y = blobs(50_000)
    whole = {"test_fraction": 0, "validation_fraction": 0, "dropout": 0, "epochs": 7}
    ends, rates = [], []
    fit("mlp", (x, y), seed, callbacks=[lambda status: ends.append(status.row["seconds"])], **whole)
    ours = np.median(np.diff(ends))
    for threads in (1, 2):
        torch.set_num_threads(threads)
        layers = [nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 3)]
        network = nn.Sequential(*layers)
        optimizer = torch.optim.Adam(network.parameters())
        rows = torch.utils.data.TensorDataset(torch.from_numpy(x), torch.from_numpy(y))
        ends = []
        for _ in range(7):
            for inputs, targets in torch.utils.data.DataLoader(rows, 64, shuffle=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(network(inputs), targets).backward()
                optimizer.step()
            ends.append(time.perf_counter())
        rates.append(np.median(np.diff(ends)))
    told = f"`DataLoader` loop {min(rates):.3f} s: **{min(rates) / ours:.1f}x**"
    yield "`mlp` epoch of 50,000 rows, batch 64", f"{ours:.3f} s", told


@check
def scaling(seed: int) -> Rows:
    for count in (10_000, 100_000, 1_000_000):
        path, out = FOLDER / "rows.csv", FOLDER / f"rows-{os.getpid()}-{count}"
        header = ",".join([*(f"x{i}" for i in range(20)), "y"])
        np.savetxt(path, np.column_stack(blobs(count)), "%.5g", ",", header=header, comments="")
        words = ["fit", "mlp", path, "--target=y", "--epochs=3", "--json", "--out", out]
        start = time.perf_counter()
        run = functools.partial(subprocess.Popen, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with run([sys.executable, "-m", "canter", *map(str, words)]) as child:
            fitting = json.load(child.stdout)["seconds"]
            peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
        told = f"{time.perf_counter() - start:.1f} s, of which fitting {fitting:.1f} s"
        yield f"`canter fit mlp`, 3 epochs of {count:,} × 20 CSV", told, f"peak {peak:,.0f} MB"
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first")
    flags = parser.parse_args()
    if len(flags.only) == len(CHECKS):
        shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| fit | result | beside |\n| --- | --- | --- |")
    for name in flags.only:
        start = time.perf_counter()
        for row in CHECKS[name](flags.seed):
            print("|", " | ".join(row), "|", flush=True)
        print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
