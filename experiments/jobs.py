"""Job: one run of an experiment, which can be asked for any number of times."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ..envs.record import plain
from ..errors import FileError
from ..training.folder import CONFIG, SUMMARY, new_file
from .groups import INCIDENTAL
from .records import JOB

PEER = "sb3:"


@dataclasses.dataclass(frozen=True)
class Job:
    label: str
    agent: Any
    env: Any
    settings: dict[str, Any]  # the seed among them
    out: Path

    def __str__(self) -> str:
        env = getattr(self.env, "__name__", self.env)
        return f"{self.label} on {env}, seed {self.settings['seed']}"

    @property
    def is_peer(self) -> bool:
        return isinstance(self.agent, str) and self.agent.lower().startswith(PEER)

    @property
    def done(self) -> bool:
        return (self.out / SUMMARY).exists()

    def description(self) -> dict[str, Any]:
        settings = {k: v for k, v in self.settings.items() if k not in INCIDENTAL}
        return plain({"label": self.label, "agent": self.agent, "env": self.env, **settings})

    def check_folder(self) -> None:
        """Raise if the folder holds some other run."""
        if not (self.out / CONFIG).exists():
            return
        try:
            before, now = json.loads((self.out / JOB).read_bytes()), self.description()
        except (OSError, ValueError):
            raise FileError(f"{self.out} holds a run from elsewhere: give another out") from None
        if other := [name for name in before | now if before.get(name) != now.get(name)]:
            raise FileError(
                f"{self.out} holds a run with other {', '.join(other)}: give another out"
            )


def carry_out(job: Job) -> None:
    """Start the run, or go on with it."""
    from ..training.api import OBJECTS, resume, train

    if job.done:
        return
    with new_file(job.out / JOB) as file:
        file.write(json.dumps(job.description()).encode())
    given = {"agent": job.agent, "env": job.env, **job.settings}
    if job.is_peer:
        from .sb3.peer import train_peer

        train_peer(job.out, given)
    elif (job.out / CONFIG).exists():
        objects = {k: v for k, v in given.items() if k in OBJECTS and plain(v) != v}
        resume(job.out, progress=False, **objects)
    else:
        train(out=job.out, progress=False, **given)
