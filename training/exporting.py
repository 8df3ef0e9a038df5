"""`export`: a policy as an ONNX graph, from raw observations to the env's own actions."""

import contextlib
import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..agents.parts.memory import MEMORY
from ..agents.policy import Policy
from ..envs.observations import MASK
from ..errors import CanterError, FileError, SettingError, require
from ..networks.heads import CategoricalHead, QHead
from .folder import new_file

STATE = "state"
CHECKED = 33  # observations on which the graph must act as the policy does


class _Graph(nn.Module):
    def __init__(self, policy: Policy, keys: list[str]) -> None:
        super().__init__()
        self.network, self.keys = copy.deepcopy(policy.network).cpu(), keys

    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        network, head = self.network, self.network.head
        output, state = network.step(dict(zip(self.keys, inputs, strict=True)))
        outputs = {"action": network.task.actions.to_env(head.mode(output))}
        if isinstance(head, QHead):
            outputs["q_values"] = output * network.reward_scale
        elif isinstance(head, CategoricalHead):
            outputs["probabilities"] = head.probabilities(output)
        return outputs | ({} if state is None else {"next_state": state})


def export(policy: Policy, out: str | Path) -> list[str]:
    """Write the graph, once onnxruntime has taken the policy's actions with it.

    It takes batches of "obs" (or of each part, named as in "obs['arm']"), and of "mask" and "state"
    if the policy needs them. Returns the names of those inputs.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx":
        raise SettingError(f"an exported policy must end in .onnx, unlike {path}")
    if path.exists():
        raise FileError(f"{path} exists already: choose another name")
    runtime = require("onnxruntime", "onnx", "exporting")
    require("onnxscript", "onnx", "exporting")
    examples = _examples(policy)
    graph, names = (
        _Graph(policy, list(examples)).eval(),
        [STATE if k == MEMORY else k for k in examples],
    )
    tensors = tuple(torch.from_numpy(x[:3]) for x in examples.values())
    with _quiet(), torch.no_grad():
        program: Any = torch.onnx.export(
            graph,
            tensors,
            input_names=names,
            output_names=list(graph(*tensors)),
            dynamic_shapes=(tuple({0: "batch"} for _ in tensors),),
            verbose=False,
        )
    for node in program.model.graph.all_nodes():  # these hold this machine's paths
        node.metadata_props.clear()
    data = program.model_proto.SerializeToString()
    session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
    ours = session.run(["action"], dict(zip(names, examples.values(), strict=True)))[0]
    state = examples.pop(MEMORY, np.zeros((CHECKED, 0), np.float32))
    theirs = policy.task.actions.to_env(policy.choose(examples, state)[0])
    if np.isclose(ours, theirs, 1e-3, 1e-4).reshape(CHECKED, -1).all(1).mean() < 0.9:  # ties aside
        raise CanterError(
            "the exported graph does not take the policy's actions, so it is not written"
        )
    with new_file(path) as file:
        file.write(data)
    return names


def _examples(policy: Policy) -> dict[str, np.ndarray]:
    task, rng, examples = policy.task, np.random.default_rng(0), {}
    for leaf in task.observations.leaves:
        space = copy.deepcopy(leaf.space)
        space.seed(0)
        examples[leaf.key] = np.array([space.sample() for _ in range(CHECKED)], leaf.dtype)
    if task.masked:
        examples[MASK] = rng.random((CHECKED, sum(task.actions.counts))) < 0.7
        examples[MASK][:, np.cumsum(task.actions.counts) - 1] = True
    if size := policy.network.state_size:
        examples[MEMORY] = rng.uniform(-1, 1, (CHECKED, size)).astype(np.float32)
    return examples


@contextlib.contextmanager
def _quiet() -> Any:
    """The exporter talks of its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
