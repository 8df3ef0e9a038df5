"""Plants well-known RL bugs in a copy of the source, one at a time. A test must catch each.

python tests/mutants.py
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = [ROOT / "tests/agents" / name for name in ("test_dqn.py", "test_replay.py")]
TESTS.append(ROOT / "tests/envs/test_collector.py")

# The bug, its file, the right code and the wrong code.
MUTANTS = [
    (
        "a time limit treated as terminal",
        "agents/parts/replay.py",
        "= ~step.terminated,",
        "= ~(step.terminated | step.truncated),",
    ),
    (
        "an n-step return off by one",
        "agents/parts/replay.py",
        "self._powers[age + 1]",
        "self._powers[np.maximum(age, 1)]",
    ),
    (
        "ε that never moves",
        "agents/parts/exploration.py",
        "self.schedule.epsilon(step))",
        "self.schedule.epsilon(0))",
    ),
    (
        "the reset frame stored as next_obs",
        "envs/collector.py",
        "{key: array.copy() for key, array in step.obs.items()}",
        "step.obs",
    ),
    (
        "a target network that never syncs",
        "agents/dqn.py",
        "self.sync(1 - (1 - self.config.tau) ** due)",
        "pass",
    ),
]


def failing_tests(file, right, wrong):
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "canter")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "runs", "tests"))
        source = (copy / file).read_text()
        assert source.count(right) == 1, f"{file} no longer holds {right!r}"
        (copy / file).write_text(source.replace(right, wrong))
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--tb=no",
            "--hypothesis-profile=no-shrinking",
            *TESTS,
        ]
        env = os.environ | {"PYTHONPATH": scratch}
        report = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True).stdout
    return sorted(set(re.findall(r"^FAILED \S*?(test_\w+\.py::\w+)", report, re.MULTILINE)))


if __name__ == "__main__":
    for bug, *change in MUTANTS:
        caught = failing_tests(*change)
        print(bug, *caught, sep="\n    ", flush=True)
        assert caught, "no test caught it"
