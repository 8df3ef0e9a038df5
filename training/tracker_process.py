"""A tracker's process. It reads JSON lines: about the run, then its rows, then a summary."""

import json
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

AXIS = "env_steps"
Rows = Iterator[dict[str, Any]]


def main(name: str) -> None:
    """What it prints for the user goes to the pipe that was standard output."""
    news = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    rows = map(json.loads, sys.stdin)
    try:
        about = next(rows)
        track = _wandb if name == "wandb" else _tensorboard
        track(
            Path(about["folder"]),
            about["settings"],
            about["step"],
            rows,
            lambda line: print(line, file=news),
        )
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        print(
            f"{name} failed ({type(error).__name__}: {cause}); the run goes on without it",
            file=news,
        )


def _named(row: dict[str, Any]) -> dict[str, Any]:
    return {f"{row['kind']}/{name}": x for name, x in row.items() if name not in ("kind", "step")}


def _tensorboard(
    folder: Path, settings: Any, step: int, rows: Rows, say: Callable[[str], None]
) -> None:
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter(str(folder), flush_secs=2)
    # This tells a reader to drop what an earlier attempt logged after the checkpoint.
    writer.add_event(Event(step=step + (step > 0), session_log=SessionLog(status=SessionLog.START)))
    for row in rows:
        if row["kind"] != "summary":
            values = [Summary.Value(tag=tag, simple_value=x) for tag, x in _named(row).items()]
            writer.add_event(
                Event(wall_time=time.time(), step=row["step"], summary=Summary(value=values))
            )
    writer.close()


def _wandb(folder: Path, settings: Any, step: int, rows: Rows, say: Callable[[str], None]) -> None:
    """It sends the run's settings, log and files, and nothing about the machine or the code."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_DOCKER", "none")  # or in a pod it asks the cluster for the image
    import wandb

    known = folder / "wandb-id.txt"
    if not known.exists():
        known.write_text(secrets.token_hex(6))
    private: dict[str, Any] = dict.fromkeys(
        [
            "x_disable_stats",
            "x_disable_meta",
            "x_disable_machine_info",
            "disable_git",
            "disable_code",
        ],
        True,
    )
    job = json.loads((folder / "job.json").read_bytes()) if (folder / "job.json").exists() else None
    run = wandb.init(
        project=settings["wandb"],
        group=settings["wandb_group"],
        job_type=job and job["label"][:64],
        name=f"{job['label']}-{job['env']}-seed{job['seed']}" if job else folder.resolve().name,
        id=known.read_text().strip(),
        resume="allow",
        dir=os.environ.get("WANDB_DIR", folder),
        config=settings,
        settings=wandb.Settings(**private, x_save_requirements=False, console="off", host="canter"),
    )
    say(f"wandb: {'offline, in ' + str(Path(run.dir).parent) if run.offline else run.url}")
    run.define_metric(AXIS)
    run.define_metric("*", step_metric=AXIS)
    summary = None
    for row in rows:
        if row["kind"] == "summary":
            summary = {name: x for name, x in row.items() if name != "kind"}
        else:
            run.log({AXIS: row["step"], **_named(row)})
    if summary:
        run.summary.update(summary)
        files = [file for file in sorted(folder.iterdir()) if not file.is_symlink()]
        media: dict[str, Any] = {
            f.stem: wandb.Video(str(f), format="mp4") for f in files if f.name == "best.mp4"
        }
        media |= {f.stem: wandb.Image(str(f)) for f in files if f.suffix == ".png"}
        run.log({AXIS: summary["steps"], **media})
        for file in (f for f in files if f.name in ("policy.safetensors", "model.safetensors")):
            run.save(str(file), base_path=str(folder), policy="now", glob=False)
    run.finish(exit_code=0 if summary else 1)
