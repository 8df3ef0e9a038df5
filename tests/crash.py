"""Kills a run at random moments, saves included, and checks that it ends as an unbroken one does.

The tests run a short version. The full one: python tests/crash.py --kills 100
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helpers import CHILD_ENV, home, rows, same, train, weights

from canter.agents.registry import AGENTS

SETTINGS = {"steps": 8000, "eval_interval": 1000, "checkpoint_seconds": 0}
CHILD = f"""
import pathlib, sys, helpers, canter
from canter.training import trainer
trainer.CHECKPOINT_SHARE = 0.5  # so that many kills land inside a save
agent, out = sys.argv[1], pathlib.Path(sys.argv[2])
canter.resume, print(flush=True)
if (out / "config.yaml").exists():
    canter.resume(out, progress=False)
else:
    helpers.train(agent, helpers.home(agent), out=out, **{SETTINGS})
"""


def crash_test(agent, kills, folder, seed=0):
    """A run is killed and resumed until it finishes. New ones start until `kills` have landed."""
    unbroken = train(agent, home(agent), out=folder / "unbroken", **SETTINGS)
    rng, counts = random.Random(seed), {"kills": 0, "inside a save": 0, "runs": 0}
    window = unbroken.seconds + 0.4  # a new process is slower to start than this warm one
    for number in itertools.count():
        out = folder / f"run-{number}"
        while True:
            command = [sys.executable, "-c", CHILD, agent, str(out)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=CHILD_ENV) as child:
                child.stdout.readline()  # its imports are done
                started = time.time()
                try:
                    child.wait(rng.uniform(0, window) if counts["kills"] < kills else 300)
                    break
                except subprocess.TimeoutExpired:
                    child.kill()
            counts["kills"] += 1
            counts["inside a save"] += any(
                f.stat().st_mtime > started for f in out.glob(".*.partial")
            )
        assert child.returncode == 0
        assert same(weights(out), weights(unbroken.path)) and rows(out) == rows(unbroken.path)
        counts["runs"] += 1
        if counts["kills"] == kills:
            return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="in all, shared among the agents")
    for name in AGENTS:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, crash_test(name, parser.parse_args().kills // len(AGENTS), Path(scratch)))
