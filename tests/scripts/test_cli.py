import contextlib
import dataclasses
import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CANTER, CHILD_ENV, cli, home

from canter.agents.registry import find_agent
from canter.scripts.flags import to_settings
from canter.scripts.main import COMMANDS, main
from canter.training.config_file import read_config

SHORT = [
    "--steps",
    "1.5e3",
    "--eval-episodes",
    "2",
    "--score-episodes",
    "2",
    "--eval-interval",
    "700",
]


def test_every_agent_trains_and_is_scored_from_the_command_line(agent, capsys):
    assert main(["train", agent, home(agent), "--out", "run", *SHORT]) == 0
    capsys.readouterr()
    assert main(["eval", "run", "--episodes", "3", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["returns"]) == 3


def test_train_then_the_command_that_it_suggests_then_eval(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delitem(CHILD_ENV, name, raising=False)
    trained = cli(
        "train", "dqn", "CartPole-v1", "--out", "my run", "--wrappers", "toy_envs:Chatty", *SHORT
    )
    assert trained.returncode == 0 and "steps/s" in trained.stderr and "\r" not in trained.stderr
    assert "Score " in trained.stdout and "Folder  my run" in trained.stdout
    if sys.platform == "linux":  # elsewhere it opens a window
        suggested = shlex.split(trained.stdout.splitlines()[-1].removeprefix("Next"))
        subprocess.run(suggested, check=True, capture_output=True, env=CHILD_ENV)
        assert Path("my run/watch.mp4").stat().st_size > 1000
    result = json.loads(cli("eval", "my run/policy.safetensors", "--episodes", 3, "--json").stdout)
    assert len(result["returns"]) == 3 and result["mean"] == pytest.approx(
        sum(result["returns"]) / 3
    )


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    command = [*CANTER, "train", "dqn", "CartPole-v1", *SHORT]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while text := terminal.read(4096):
                shown += text
    assert process.returncode == 0
    assert all(word in shown for word in (b"\r", b"100%|", b"return", b"steps/s", b"left"))


def test_flags_as_people_type_them():
    flags = "--learning_rate 1e-3 --buffer-size=100_000 --net-arch 8 9 --double --no-dueling"
    flags += " --stop-at -1e2"
    env = (
        "--env-kwargs is_slippery=False map_name=8x8 --wrappers '{toy_envs:Bonus: {amount: 1e-3}}'"
    )
    assert (
        main(
            [
                "train",
                "--seed",
                "3",
                "DQN",
                "FrozenLake-v1",
                "--out",
                "a",
                *SHORT,
                *shlex.split(f"{flags} {env}"),
            ]
        )
        == 0
    )
    expected = {"learning_rate": 0.001, "buffer_size": 100_000, "net_arch": [8, 9], "double": True}
    expected |= {"dueling": False, "stop_at": -100, "seed": 3, "steps": 1500}
    expected |= {"env_kwargs": {"is_slippery": False, "map_name": "8x8"}}
    expected |= {"wrappers": [{"toy_envs:Bonus": {"amount": 0.001}}]}
    config = read_config(Path("a/config.yaml"))
    assert {key: config[key] for key in expected} == expected
    assert (
        main(["train", "--config", "a/config.yaml", "--out", "b", "--gamma", "0.5", "--no-double"])
        == 0
    )
    assert read_config(Path("b/config.yaml")) == config | {"gamma": 0.5, "double": False}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "name the agent"),
        ("train dqm CartPole-v1", "did you mean 'dqn'"),
        ("train dqm CartPole-v1 --net-arch 8 8", "did you mean 'dqn'"),
        ("train dqn CartPol-v1", "did you mean 'CartPole-v1'"),
        ("train dqn CartPole-v1 --gama 0.9", "did you mean 'gamma'"),
        ("train dqn CartPole-v1 --steps", "expected one argument"),
        ("train dqn CartPole-v1 --config none.yaml", "cannot read none.yaml"),
        ("train dqn CartPole-v1 --env-kwargs oops", "KEY=VALUE"),
        ("train reinforce CartPole-v1 --buffer-size 9", "has no buffer_size"),
        ("eval nowhere", "no run folder or policy file"),
        ("eval . --episode 3", "did you mean '--episodes'"),
        ("resume .", "not a run folder"),
    ],
)
def test_a_mistake_is_one_line_and_no_traceback(line, message, capsys):
    assert main(line.split()) in (1, 2)
    out, err = capsys.readouterr()
    assert message in err and err.count("\n") == 1 and out == "" and os.listdir() == []


def test_a_date_in_an_env_argument_stays_text():
    assert to_settings({"env_kwargs": ["day=2020-01-01"]}) == {"env_kwargs": {"day": "2020-01-01"}}


def test_an_envs_own_exception_shows_its_traceback_and_how_to_resume(capsys):
    assert (
        main(["train", "dqn", "toy_envs:Exploding-v0", "--out", "a", "--eval-interval", "0"]) == 1
    )
    err = capsys.readouterr().err
    assert "in explode" in err and "canter resume a" in err


def test_an_env_module_in_the_current_folder_is_found_by_workers_too():
    Path("mine.py").write_text("import gymnasium\ngymnasium.register('Mine-v0', 'toy_envs:Masked')")
    script = Path(sys.executable).with_name("canter")
    for words in (
        ["train", "dqn", "mine:Mine-v0", "--workers=2", "--out=a", *SHORT],
        ["eval", "a"],
    ):
        done = subprocess.run([script, *words], capture_output=True, text=True, env=CHILD_ENV)
        assert done.returncode == 0, done.stderr


def test_check_fails_on_an_error_only():
    assert (main(["check", "CartPole-v1"]), main(["check", "toy_envs:NotANumber-v0"])) == (0, 1)


def test_help_lists_every_setting(agent, capsys):
    with pytest.raises(SystemExit):
        main(["train", agent, "--help"])
    shown = capsys.readouterr().out
    assert all(
        f"--{f.name.replace('_', '-')} " in shown
        for f in dataclasses.fields(find_agent(agent).Config)
    )


@pytest.mark.parametrize("words", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "canter", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: canter" in done.stdout
    assert not any(name in done.stderr for name in ("torch", "numpy", "gymnasium"))
