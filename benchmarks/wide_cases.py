"""What the wide benchmark times. Each case is a function of its size, and works in a new folder.

Heavy libraries are imported only inside a case, so that the process which starts the commands stays
small: a child's peak memory is never below its parent's.
"""

import functools
import importlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import canter

DEPOT, MASKED, SLOW = (f"wide_envs:{name}Depot-v0" for name in ("", "Masked", "Slow"))
HOPPER, LAKE, BITS = "Hopper-v5", "FrozenLake8x8-v1", "canter.envs.builtin:canter/BitFlip-v0"
INPUTS = Path("..", "inputs")
BRIEF = {"seed": 1000, "eval_interval": 0, "eval_episodes": 1, "score_episodes": 1}


class Case(NamedTuple):
    name: str
    sizes: tuple[int, ...]
    unit: str
    words: Callable[[int], list[Any]]
    python: Callable[[int], Any] | None
    peer_name: str = ""
    peer: Callable[[int], Any] | None = None
    before: Callable[[int], Any] = lambda size: None  # untimed


def flags(settings: dict[str, Any]) -> list[str]:
    named = {name.replace("_", "-"): value for name, value in settings.items()}
    return [f"--{name}" if x is True else f"--{name}={x}" for name, x in named.items()]


def find(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def sb3(name: str, env: str, n_envs: int = 1, parallel: bool = False, **settings: Any) -> Any:
    """A model of Stable-Baselines3 or sb3-contrib, with its defaults."""
    processes = {
        "vec_env_cls": find("stable_baselines3.common.vec_env.SubprocVecEnv"),
        "vec_env_kwargs": {"start_method": "fork"},  # its quickest
    }
    make = find("stable_baselines3.common.env_util.make_vec_env")
    envs = make(lambda: find("gymnasium.make")(env), n_envs, 0, **processes if parallel else {})
    policy = "MultiInput" if hasattr(envs.observation_space, "spaces") else "Mlp"
    policy += "LstmPolicy" if "Recurrent" in name else "Policy"
    library = "stable_baselines3" if len(name) == 3 else "sb3_contrib"
    return find(f"{library}.{name}")(policy, envs, device="cpu", **settings)


def training(
    what: str, agent: str, env: str, sizes: tuple[int, int], peer: Any = None, **given: Any
) -> Case:
    """With a peer, both sides have SB3's default settings but for those given. `peer` is its name,
    or that and a function from the size to its settings. A setting may be a function too."""
    name, theirs = peer if isinstance(peer, tuple) else (peer, lambda size: {})

    def settings(size: int) -> dict[str, Any]:
        own = {key: value(size) if callable(value) else value for key, value in given.items()}
        return BRIEF | {"steps": size} | ({"preset": "sb3"} if peer else {}) | own

    return Case(
        f"`train {agent}`, {what}",
        sizes,
        "steps",
        lambda size: ["train", agent, env, *flags(settings(size))],
        lambda size: canter.train(agent, env, progress=False, **settings(size)),
        name or "",
        name and (lambda size: sb3(name, env, **theirs(size)).learn(size).env.close()),
    )


def agents() -> Iterator[Case]:
    yield training("Dict", "dqn", DEPOT, (2_000, 12_000), "DQN")
    yield training("Dict", "ppo", DEPOT, (2_048, 8_192), "PPO")
    yield training("masks", "ppo", MASKED, (2_048, 8_192), "MaskablePPO")
    lstm = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False}
    peer = ("RecurrentPPO", lambda size: {"policy_kwargs": lstm})
    rollout = {"n_steps": 128, "batch_size": 128}
    yield training("LSTM", "ppo", DEPOT, (512, 2_048), peer, recurrent="lstm", **rollout)
    yield training("LSTM", "dqn", DEPOT, (2_000, 8_000), recurrent="lstm")
    # SB3 has no priorities, so its replay is uniform. Both fill it, then make 1,000 updates.
    filling = {"n_envs": 100, "learning_starts": lambda size: size - 10_000}
    bursts = {"train_freq": 1, "gradient_steps": 10, "n_envs": 100}
    peer = ("DQN", lambda size: bursts | {"learning_starts": size - 10_000})
    ours = filling | {"train_freq": 100, "gradient_steps": 10, "prioritized": True}
    yield training("prioritised", "dqn", "MountainCar-v0", (20_000, 1_000_000), peer, **ours)
    peer = ("QRDQN", lambda size: {"policy_kwargs": {"n_quantiles": 51}})
    yield training("quantiles", "dqn", DEPOT, (2_000, 8_000), peer, distributional="quantile")
    peer = ("DQN", lambda size: {"replay_buffer_class": find("stable_baselines3.HerReplayBuffer")})
    yield training("hindsight", "dqn", BITS, (2_000, 8_000), peer, hindsight=True)
    for agent, sizes in {"a2c": 2_000, "ppo": 2_048, "sac": 200, "td3": 200}.items():
        yield training("MuJoCo", agent, HOPPER, (sizes, 3 * sizes), agent.upper())
    rollout = {"n_envs": 4, "n_steps": 256}
    peer = ("PPO", lambda size: rollout | {"parallel": True})
    yield training("1 ms env, 2 workers", "ppo", SLOW, (1_024, 8_192), peer, workers=2, **rollout)
    for agent in ("reinforce", "rainbow", "pqn"):
        yield training("Dict", agent, DEPOT, (2_000, 16_000))
    for agent in ("q-learning", "sarsa", "monte-carlo"):
        yield training("FrozenLake", agent, LAKE, (5_000, 50_000))
    for agent in ("value-iteration", "policy-iteration"):
        yield training("FrozenLake", agent, LAKE, (2_000, 20_000))


ROWS = (2_000, 200_000)
MLP = {"epochs": 3, "dropout": 0, "validation_fraction": 0}


def table(rows: int) -> Path:
    return INPUTS / f"{rows}.csv"


def sklearn_fit(rows: int, name: str, **settings: Any) -> Any:
    """What `fit` does, but for its folder and pictures: read, split, scale, fit and score."""
    frame = find("pandas.read_csv")(table(rows))
    split = find("sklearn.model_selection.train_test_split")
    x, x_test, y, y_test = split(frame.drop(columns="y"), frame["y"], test_size=0.2)
    steps = find("sklearn.preprocessing.StandardScaler")(), find(f"sklearn.{name}")(**settings)
    model = find("sklearn.pipeline.make_pipeline")(*steps).fit(x, y)
    model.score(x_test, y_test)
    return model


sklearn_mlp = functools.partial(
    sklearn_fit,
    name="neural_network.MLPClassifier",
    hidden_layer_sizes=(128, 128),
    batch_size=64,
    max_iter=MLP["epochs"],
)


def fits() -> Iterator[Case]:
    def fitting(model: str, peer: Callable[[int], Any], **settings: Any) -> Case:
        return Case(
            f"`fit {model}`, CSV",
            ROWS,
            "rows",
            lambda rows: ["fit", model, table(rows), *flags(settings)],
            lambda rows: canter.fit(model, table(rows), progress=False, **settings),
            "scikit-learn",
            peer,
        )

    def sklearn_predict(rows: int) -> None:
        model = find("joblib.load")(INPUTS / "mlp.joblib")
        model.predict(find("pandas.read_csv")(table(rows)).drop(columns="y"))

    yield fitting("mlp", sklearn_mlp, target="y", **MLP)
    logistic = functools.partial(sklearn_fit, name="linear_model.LogisticRegression")
    yield fitting("logistic", logistic, target="y")
    yield Case(
        "`predict`, CSV",
        ROWS,
        "rows",
        lambda rows: ["predict", INPUTS / "mlp", table(rows), "--out=answers.csv"],
        lambda rows: canter.load(INPUTS / "mlp").predict(table(rows)),
        "scikit-learn",
        sklearn_predict,
    )


def commands() -> Iterator[Case]:
    policy, model, grid = INPUTS / "ppo.safetensors", INPUTS / "ppo.zip", INPUTS / "lake"

    def sb3_evaluate(episodes: int) -> None:
        envs = find("stable_baselines3.common.env_util.make_vec_env")(HOPPER, min(episodes, 24))
        evaluate = find("stable_baselines3.common.evaluation.evaluate_policy")
        evaluate(find("stable_baselines3.PPO").load(model), envs, episodes)

    def sb3_resume(steps: int) -> None:
        envs = find("stable_baselines3.common.env_util.make_vec_env")("MountainCar-v0", 100)
        stored = find("stable_baselines3.DQN").load(INPUTS / f"dqn-{steps}.zip", envs)
        stored.load_replay_buffer(INPUTS / f"replay-{steps}.pkl")
        stored.learn(400, reset_num_timesteps=False).save("dqn.zip")
        stored.save_replay_buffer("replay.pkl")

    yield Case(
        "`eval`, MuJoCo",
        (10, 300),
        "episodes",
        lambda count: ["eval", policy, "--episodes", count],
        lambda count: canter.evaluate(canter.load(policy), episodes=count),
        "SB3",
        sb3_evaluate,
    )
    yield Case(
        "`resume`, for 400 steps",
        (10_000, 500_000),
        "in replay",
        lambda steps: ["resume", "run", "--steps", steps + 400],
        lambda steps: canter.resume("run", steps + 400, progress=False),
        "DQN",
        sb3_resume,
        lambda steps: shutil.copytree(INPUTS / f"dqn-{steps}", "run"),
    )
    yield Case(
        "`collect`, MuJoCo",
        (1_000, 30_000),
        "steps",
        lambda steps: ["collect", policy, "--out=steps.npz", "--steps", steps],
        lambda steps: canter.collect(canter.load(policy), "steps.npz", steps),
    )
    yield Case(
        "`report`",
        (2, 200),
        "runs",
        lambda count: ["report", INPUTS / f"runs-{count}"],
        lambda count: canter.report(INPUTS / f"runs-{count}"),
    )
    short = {"steps": 4_096, "eval_episodes": 2, "score_episodes": 2}
    yield Case(
        "`compare`",
        (2, 16),
        "runs",
        lambda count: ["compare", DEPOT, "--agents=ppo", "--seeds", count, *flags(short)],
        lambda count: canter.compare([DEPOT], ["ppo"], seeds=count, progress=False, **short),
    )
    yield Case(
        "`tune`",
        (2, 6),
        "trials",
        lambda count: ["tune", "dqn", DEPOT, "--seeds=1", "--trials", count, *flags(short)],
        lambda count: canter.tune("dqn", DEPOT, seeds=1, trials=count, progress=False, **short),
    )
    yield Case(
        "`watch`, as a video",
        (1, 5),
        "episodes",
        lambda count: ["watch", grid, "--video=play.mp4", "--episodes", count],
        lambda count: canter.watch(canter.load(grid), "play.mp4", count),
    )
    for words, python in [
        (["check", HOPPER], lambda: canter.check(HOPPER)),
        (["values", grid], lambda: canter.draw_values(canter.load(grid), "values.png")),
        (["export", policy, "--out=a.onnx"], lambda: canter.export(canter.load(policy), "a.onnx")),
        (
            ["import-sb3", model, "--env", HOPPER, "--out=a.safetensors", "--unnormalized"],
            lambda: canter.import_sb3(model, HOPPER, "a.safetensors", unnormalized=True),
        ),
    ]:
        yield Case(f"`{words[0]}`", (0,), "", lambda _, x=words: x, lambda _, x=python: x())
    yield Case("`--help`", (0,), "", lambda _: ["--help"], None)


CASES = [*agents(), *fits(), *commands()]


def make_inputs() -> None:
    """Called from a folder beside `INPUTS`."""
    np = importlib.import_module("numpy")
    INPUTS.mkdir()
    for rows in ROWS:
        x = np.random.default_rng(rows).normal(size=(rows, 20))
        columns = np.column_stack([x, (x[:, :3] + x[:, 3:6] * x[:, 6:9]).argmax(1)])
        header = ",".join([*(f"x{i}" for i in range(20)), "y"])
        np.savetxt(table(rows), columns, "%.5g", ",", header=header, comments="")
    canter.fit("mlp", table(ROWS[0]), target="y", out=INPUTS / "mlp", progress=False, **MLP)
    find("joblib.dump")(sklearn_mlp(ROWS[0]), INPUTS / "mlp.joblib")
    sb3("PPO", HOPPER).learn(2_048).save(INPUTS / "ppo.zip")
    canter.import_sb3(INPUTS / "ppo.zip", HOPPER, INPUTS / "ppo.safetensors", unnormalized=True)
    canter.train("value-iteration", LAKE, out=INPUTS / "lake", progress=False, **BRIEF)
    for steps in (10_000, 500_000):
        filled = {"n_envs": 100, "buffer_size": steps, "learning_starts": steps - 1_000}
        ours = filled | BRIEF | {"preset": "sb3", "train_freq": 400, "progress": False}
        canter.train("dqn", "MountainCar-v0", steps=steps, out=INPUTS / f"dqn-{steps}", **ours)
        theirs = sb3("DQN", "MountainCar-v0", **filled).learn(steps)
        theirs.save(INPUTS / f"dqn-{steps}.zip")
        theirs.save_replay_buffer(INPUTS / f"replay-{steps}.pkl")
    run = canter.train("ppo", DEPOT, steps=20_000, progress=False)
    for count in (2, 200):
        for seed in range(count):
            copy = Path(shutil.copytree(run.path, INPUTS / f"runs-{count}" / str(seed)))
            config = (copy / "config.yaml").read_text()
            (copy / "config.yaml").write_text(config.replace("\nseed: 0\n", f"\nseed: {seed}\n"))
