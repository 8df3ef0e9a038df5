"""`import_sb3`: a saved SB3 model as a policy. Nothing in the zip is unpickled."""

import base64
import contextlib
import dataclasses
import io
import json
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from ...agents import policy_file
from ...agents.policy import Policy
from ...envs.observations import Leaf, Observations
from ...envs.recipe import EnvSource, Recipe, env_config
from ...envs.task import Task
from ...errors import CanterError, FileError, SettingError
from ...runtime import machine
from ...training.collecting import collect
from ...training.folder import new_file
from .weights import in_sb3_order, layout_for, refuse, to_network

_ASK = (
    "give its statistics as normalization, an .npz of mean and var, or set unnormalized if it did "
    "not scale observations"
)


def import_sb3(
    path: str | Path,
    env: EnvSource,
    out: str | Path | None = None,
    *,
    normalization: Any = None,
    unnormalized: bool = False,
    **settings: Any,
) -> Policy:
    """The policy of a DQN, A2C, PPO, SAC or TD3 zip, on `env` with these env settings.

    `normalization` is VecNormalize's `mean` and `var`, as an .npz file or a dict.
    """
    path, file = Path(path).expanduser(), None if out is None else Path(out).expanduser()
    if file and file.exists():
        raise FileError(f"{file} exists already: choose another name")
    recipe = Recipe(env, env_config(settings))
    recipe = recipe.changed(image_layout=layout_for(recipe.task))
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(archive.getinfo(name).file_size for name in ("data", "policy.pth"))
            machine.check_room(str(path), 3 * size, "its size")
            data = json.loads(archive.read("data"))
            state = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        module = data["policy_class"]["__module__"]
        if not module.startswith("stable_baselines3."):
            raise refuse(f"its policy is from {module}")
        _check_spaces(data, recipe)
        task = _in_saved_order(recipe.task, data["observation_space"])
        network = to_network(
            state, data.get("policy_kwargs") or {}, task, _statistics(normalization)
        )
    except CanterError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # a stranger's file can be wrong in any way
        raise FileError(f"{path} is damaged or is not an SB3 model: {error!r:.200}") from None
    notes = {"agent": "sb3", "steps": data.get("num_timesteps")}
    policy = Policy(network, {"env": env, **recipe.config.as_dict()}, notes)
    if normalization is None and not unnormalized:
        _check_unscaled(path, data, policy)
    if file:
        with new_file(file) as stream:
            stream.write(policy_file.to_bytes(policy))
    return policy


def _statistics(given: Any) -> dict[str, Any] | None:
    if given is None or isinstance(given, dict):
        return given
    try:
        with np.load(Path(given).expanduser(), allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise FileError(f"{given} is not an .npz of mean and var; a pickle is never read") from None


def _check_spaces(data: dict[str, Any], recipe: Recipe) -> None:
    """By the readable copies that SB3 keeps beside each pickle."""
    task = recipe.task
    space: Any
    for what, space in (("observation", task.observations.space), ("action", task.actions.space)):
        stored, shapes = data[f"{what}_space"], [space.shape]
        kind = stored[":type:"].removesuffix("'>").rpartition(".")[2]
        if what == "observation" and recipe.config.image_layout == "hwc":
            shapes.append((space.shape[2], *space.shape[:2]))
        same = kind == type(space).__name__
        same = same and (kind == "Dict" or tuple(stored["_shape"]) in shapes)
        for name in ("n", "nvec", "low", "high") if what == "action" else ("n", "nvec"):
            if same and name in stored and "..." not in str(stored[name]):
                theirs = np.array(
                    re.findall(r"-?(?:inf|\d[\d.]*(?:e[-+]?\d+)?)", str(stored[name])), float
                )
                same = theirs.size == np.size(getattr(space, name)) and np.allclose(
                    theirs, np.ravel(getattr(space, name)), 1e-4
                )
        if not same:
            told = {k: stored[k] for k in ("_shape", "n", "nvec", "low", "high") if k in stored}
            saved, ours = (" ".join(str(x).split())[:150] for x in (told, space))
            raise SettingError(f"the model's {what}s are {kind} {saved}, but the env's are {ours}")
        if np.any(getattr(space, "start", 0)):
            raise refuse(f"its {what}s do not count from 0")


def _in_saved_order(task: Task, stored: dict[str, Any]) -> Task:
    """A Dict's parts, checked against the zip's printed copy, in the order that SB3 read them."""
    space = task.observations.space
    if not isinstance(space, spaces.Dict):
        return task
    _, *pieces = re.split(r"'([^']+)'[:,] (?=Box|Discrete|Multi)", stored["spaces"])
    saved = dict(zip(pieces[::2], pieces[1::2], strict=True))
    marks = {k: f"{x.shape}" if isinstance(x, spaces.Box) else f"{x}" for k, x in space.items()}
    if saved.keys() != marks.keys() or not all(marks[key] in saved[key] for key in saved):
        theirs, ours = (" ".join(str(x).split())[:200] for x in (stored["spaces"], space))
        raise SettingError(f"the model's observations are {theirs}, but the env's are {ours}")
    ordered = spaces.Dict([(key, space[key]) for key in saved])
    return dataclasses.replace(task, observations=Observations(ordered, "flat"))


def _check_unscaled(path: Path, data: dict[str, Any], policy: Policy) -> None:
    """Raise if the model was trained under VecNormalize.

    An on-policy model keeps an "original" observation only then. An off-policy one always keeps
    it: without VecNormalize it is the one before the last, so that pair must look like one of this
    env's steps, or the last like one of its resets.
    """
    leaves = in_sb3_order(policy.task.observations)
    if not any(leaf.kind == "vector" for leaf in leaves) or data.get("_last_original_obs") is None:
        return
    if policy.network.design.head == "policy" or "rollout_buffer_class" in data:
        raise SettingError(f"{path} was trained under VecNormalize: {_ASK}")
    before, last = (
        _numbers(data[key], leaves, data["n_envs"]) for key in ("_last_original_obs", "_last_obs")
    )
    if before is None or last is None or not _could_follow(before, last, policy, leaves):
        raise SettingError(f"{path} seems to have been trained under VecNormalize: {_ASK}")


def _could_follow(before: np.ndarray, last: np.ndarray, policy: Policy, leaves: list[Leaf]) -> bool:
    def joined(parts: Any) -> np.ndarray:
        real = [x for x, leaf in zip(parts, leaves, strict=True) if leaf.kind == "vector"]
        return np.column_stack([np.reshape(x, (len(x), -1)) for x in real]).astype(float)

    played = [collect(policy, steps=1500, epsilon=share) for share in (1, 0.2)]
    obs, following = (
        np.concatenate([joined([p[prefix + leaf.key] for leaf in leaves]) for p in played])
        for prefix in ("", "next_")
    )
    with contextlib.closing(policy.make_env()) as env:
        firsts = [env.reset(seed=seed)[0] for seed in range(500)]
    starts = joined([[leaf.find(first) for first in firsts] for leaf in leaves])
    stepped = _is_usual(
        np.concatenate([obs, before]), np.concatenate([following - obs, last - before]), len(obs)
    )
    every, spread = np.concatenate([starts, last]), starts.std(0) + 1e-6
    gaps = np.array([np.sort(np.linalg.norm((starts - x) / spread, axis=1))[:2] for x in every])
    restarted = gaps[len(starts) :, 0] <= 1.2 * gaps[: len(starts), 1].max() + 1e-3
    # What is exactly true of every real observation, as cos² + sin² = 1 is, must be true of it.
    real = np.concatenate([obs, following, starts])
    features = _features(np.concatenate([real, last]), len(real))[1]
    _, sizes, directions = np.linalg.svd(features[: len(real)], full_matrices=False)
    broken = np.abs(features[len(real) :] @ directions[sizes < 1e-6 * sizes[0]].T) > 1e-2
    return bool(((stepped | restarted) & ~broken.any(1)).all())


def _features(obs: np.ndarray, known: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardised by the `known` rows; and those with a constant and, if few, their products."""
    spread = obs[:known].std(0)
    z = (obs - obs[:known].mean(0))[:, spread > 0] / spread[spread > 0]
    squares = [z[:, i:] * z[:, [i]] for i in range(z.shape[1])] if z.shape[1] <= 6 else []
    return z, np.column_stack([np.ones(len(z)), z, *squares])


def _is_usual(obs: np.ndarray, moves: np.ndarray, known: int) -> np.ndarray:
    """Whether each move after the `known` ones is about as near to a regression on the observation
    as those from like observations are."""
    z, features = _features(obs, known)
    weights = np.linalg.lstsq(features[:known], moves[:known], rcond=1e-6)[0]
    errors = np.abs(moves - features @ weights)
    near = [np.argsort(np.linalg.norm(z[:known] - x, axis=1))[: known // 10] for x in z[known:]]
    allowed = 3 * errors[np.array(near)].max(1) + 0.1 * moves[:known].std(0) + 1e-6
    return (errors[known:] <= allowed).all(1)


def _numbers(stored: dict[str, Any], leaves: list[Leaf], rows: int) -> np.ndarray | None:
    """The real numbers of a pickled observation, found by reading its opcodes and running none.
    None if they are not of the space's own types, as VecNormalize's float32 may not be."""
    opcodes = pickletools.genops(base64.b64decode(stored[":serialized:"]))
    blobs, found = (x for _, x, _ in opcodes if isinstance(x, bytes | bytearray)), []
    for leaf in leaves:
        blob = next((x for x in blobs if len(x) == rows * leaf.nbytes and x != b"b"), None)
        if blob is None:
            return None
        found += [np.frombuffer(blob, leaf.dtype).reshape(rows, -1)] * (leaf.kind == "vector")
    return np.column_stack(found).astype(float)
