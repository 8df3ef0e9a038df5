"""The project as a newcomer meets it: its packaging, docs and examples."""

import configparser
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import peers
import pytest
from helpers import ROOT

from canter.training.plan import resolve

FLOORS = ("agents", "envs", "experiments", "networks", "runtime", "scripts", "training")


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_package_list_matches_the_folders():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    found = [
        *ROOT.glob("*/__init__.py"),
        *(f for x in FLOORS for f in ROOT.glob(f"{x}/*/**/__init__.py")),
    ]
    names = {".".join(("canter", *file.parent.relative_to(ROOT).parts)) for file in found}
    assert set(config["options"]["packages"].split()) == names | {"canter"}


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_installed_outside_the_checkout_it_trains(how, tmp_path):
    """Into a new environment that borrows this one's libraries, but not its Canter."""
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__"),
    )
    venv.create("env")
    site = next(Path("env").glob("lib/*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = ["env/bin/python", "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if how == "wheel":
        run(*pip, "wheel", *offline, "-w", "dist", source)
        target = next(Path("dist").glob("*.whl"))
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *step)
        target = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--ignore-installed", target)
    shutil.rmtree(source)
    assert str(site) in run("env/bin/python", "-c", "import canter; print(canter.__file__)")
    assert "Score" in run("env/bin/canter", "train", "dqn", "CartPole-v1", "--steps", 2000)


@pytest.mark.parametrize(("agent", "env"), peers.ZOO)
def test_the_zoo_preset_is_the_work_that_the_benchmark_gives_sb3(agent, env):
    steps, n_envs, settings = peers.ZOO[agent, env]
    plan = resolve({"agent": agent, "env": env, "preset": "zoo"}, {})
    assert (plan.run.steps, plan.n_envs) == (steps, n_envs)
    assert {key: getattr(plan.config, key) for key in settings} == settings


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_an_example_runs(example):
    assert run(sys.executable, example).strip()


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_a_pages_links_lead_somewhere_and_its_python_runs(page):
    text = page.read_text()
    links = re.findall(r"\]\(([^):#]+)[#)]", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    if blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        Path("page.py").write_text("\n".join(blocks))
        run(sys.executable, "page.py")
