"""Showing a policy at play, in a window or as a video."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ..agents.policy import Policy
from ..envs.vector import InProcess, blame
from ..errors import EnvError, FileError, SettingError, missing_extra, require
from ..seeding import seeds
from .config import RunConfig
from .evaluation import Evaluation, play

_ENCODERS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2},
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "macro_block_size": 1,
        "quality": None,
        "output_params": [
            "-vf",
            "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
        ],
    },
}
ATARI_FPS = 60


def has_display() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    return sys.platform != "linux" or any(os.environ.get(name) for name in names)


def watch(
    policy: Policy, video: str | Path | None = None, episodes: int = 1, seed: int = 0
) -> Evaluation:
    """Play greedy episodes in a window, or into an .mp4 or .gif file."""
    video = Path(video).expanduser() if video else None
    if video and video.suffix.lower() not in _ENCODERS:
        raise SettingError(f"a video must end in .mp4 or .gif, unlike {video}")
    asked = RunConfig(seed=seed, eval_episodes=episodes)
    episode_seeds = seeds(asked.seed, "evaluate", asked.eval_episodes or 1)
    recipe = policy.recipe()
    policy.task.check_fits(recipe.task)
    mode = "rgb_array" if video else "human"
    with contextlib.closing(recipe.make()) as plain:
        if mode not in plain.metadata.get("render_modes", ()):
            raise SettingError(f"{recipe.name} cannot be watched: it has no {mode!r} render mode")
    with contextlib.closing(recipe.make(mode)) as env, contextlib.ExitStack() as stack:
        envs = InProcess([env], recipe.task)
        if video and not has_display():  # else SDL looks for one, and prints an error
            os.environ["SDL_VIDEODRIVER"] = "dummy"
            stack.callback(os.environ.pop, "SDL_VIDEODRIVER")
        try:
            if video is None:
                return play(policy, envs, recipe.task, episode_seeds)
            fps = (
                ATARI_FPS / recipe.config.frame_skip
                if recipe.pipeline
                else env.metadata.get("render_fps")
            )
            film = stack.enter_context(_filming(env, video, fps or 30))
            return play(policy, envs, recipe.task, episode_seeds, film)
        except EnvError as error:
            if isinstance(error.__cause__, gym.error.DependencyNotInstalled):
                raise missing_extra(f"drawing {recipe.name}", "video") from None
            raise


@contextlib.contextmanager
def _filming(env: gym.Env, path: Path, fps: float) -> Iterator[Any]:
    """Gives a function that adds the env's picture to the video. Frames stream to ffmpeg."""
    ffmpeg = require("imageio_ffmpeg", "video", "writing a video")
    partial = path.resolve().with_name(f".partial-{path.name}")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    writer: Any = None

    def film() -> None:
        nonlocal writer
        frame = _picture(env)
        if writer is None:
            options = _ENCODERS[path.suffix.lower()]
            size = frame.shape[1::-1]
            writer = ffmpeg.write_frames(
                str(partial), size, fps=fps, ffmpeg_log_level="error", **options
            )
            writer.send(None)
        writer.send(frame)

    try:
        try:
            yield film
        finally:
            if writer is not None:
                writer.close()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _picture(env: gym.Env) -> np.ndarray:
    try:
        frame = np.ascontiguousarray(env.render())
    except Exception as error:
        if "mujoco" in type(env.unwrapped).__module__:
            raise EnvError(
                f"MuJoCo cannot draw here ({' '.join(str(error).split())[:120]}): "
                "without a display, set MUJOCO_GL to egl or osmesa"
            ) from error
        raise blame(error, "render") from error
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise EnvError(
            f"render must give uint8 [height, width, 3], not {frame.dtype} {frame.shape}"
        )
    return frame
