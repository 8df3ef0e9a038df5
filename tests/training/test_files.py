import contextlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from helpers import same, train
from hypothesis import given, settings
from hypothesis import strategies as st

import canter
import canter.agents.stored
from canter.errors import CanterError, FileError, SettingError
from canter.training import checkpoint
from canter.training.config_file import LARGEST_FILE, read_config, to_yaml
from canter.training.plan import resolve

CLEAN = "agent: dqn\nenv: CartPole-v1\nlearning_rate: 0.001\nsteps: 100000\n"
CLEAN += "double: true\nnet_arch: [8, 9]\n"


def plan_from(data):
    Path("c.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return resolve({}, read_config(Path("c.yaml"))).record()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# my run\n---\n" + CLEAN.replace("0.001", "1e-3  # tuned").replace("100000", "1e5"),
        CLEAN.replace("100000", "100_000").replace("true", "Yes").replace("[8, 9]", "8, 9"),
        CLEAN.replace("learning_rate", "Learning-Rate")
        .replace("dqn", "DQN")
        .replace("0.001", '"0.001"'),
        '{"agent": "dqn", "env": "CartPole-v1",\n"learning_rate": 1E-3,'
        ' "steps": 1e5, "double": true, "net_arch": [8, 9]}',
    ],
)
def test_a_config_as_people_save_it(saved):
    assert plan_from(saved) == plan_from(CLEAN)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(9)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "gama: 0.9", "did you mean 'gamma'"),
        (CLEAN + "steps: 5", 'line 7: found duplicate key "steps"'),
        (CLEAN + "Steps: 5", "steps is given twice"),
        (CLEAN + "gamma: 0,9", "gamma must be a number"),
        (CLEAN + "gamma: 1 - 0.01", "gamma must be a number"),
        (
            CLEAN + "gamma: !!python/object/apply:os.mkdir [evaluated]",
            "could not determine a constructor",
        ),
        (CLEAN + "\tgamma: 0.9", "line 7"),
        (CLEAN.replace("agent: ", "agent:\xa0"), "non-breaking space"),
        ("gamma = 0.9", "must hold settings"),
        ("", "must hold settings"),
        (BOMB, "over 100,000 values"),
        (MERGES, "over 100,000 values"),
        ("a: &a [*a]", "32 levels"),
        ("a: " + "[" * 100_000, "32 levels"),
        ("#" * (LARGEST_FILE + 1), "bytes, the limit"),
    ],
    ids=range(15),
)
def test_a_bad_config_names_its_fault(text, message):
    with pytest.raises(CanterError, match=message):
        plan_from(text)
    assert not Path("evaluated").exists()


@st.composite
def damage(draw):
    """A function that cuts, overwrites or inserts bytes, more often near the start."""
    where, kind = draw(st.floats(0, 1)) ** draw(st.sampled_from([1, 4])), draw(st.integers(0, 2))
    noise = draw(
        st.binary(min_size=1, max_size=6)
        | st.text("[]{}:,-&*!|\"' \n09e", min_size=1, max_size=4).map(str.encode)
    )

    def apply(data):
        at = int(where * len(data))
        return data[:at] + (b"", noise + data[at + len(noise) :], noise + data[at:])[kind]

    return apply


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    out = tmp_path_factory.mktemp("stored")
    return train("dqn", "CartPole-v1", 800, net_arch=(4,), out=out).path


@settings(max_examples=200)
@given(damage())
def test_a_damaged_config_resolves_or_gets_a_clear_error(stored, spoil):
    try:
        assert plan_from(spoil((stored / "config.yaml").read_bytes()))["agent"] == "dqn"
    except CanterError as error:
        assert 0 < len(str(error)) < 500


@settings(max_examples=200)
@given(damage())
def test_a_damaged_policy_is_refused_or_unchanged(stored, spoil):
    Path("p").write_bytes(spoil((stored / "policy.safetensors").read_bytes()))
    with contextlib.suppress(FileError):
        assert same(canter.load("p").network.state_dict(), canter.load(stored).network.state_dict())


@settings(max_examples=200)
@given(damage())
def test_a_damaged_checkpoint_is_refused_or_unchanged(stored, spoil):
    Path("c").write_bytes(spoil((stored / "checkpoint.zip").read_bytes()))
    with contextlib.suppress(FileError):
        ours, original = (
            checkpoint.read(p)["agent"] for p in (Path("c"), stored / "checkpoint.zip")
        )
        assert same(ours["network"], original["network"])


def forged(stored, change, version="2"):
    """A policy file with a correct checksum, and a description that `change` has edited."""
    tensors = safetensors.torch.load_file(stored / "policy.safetensors")
    with safetensors.safe_open(stored / "policy.safetensors", "pt") as file:
        description = json.loads(file.metadata()["policy"])
    change(description)
    text = json.dumps(description)
    metadata = {
        "canter_format": version,
        "policy": text,
        "crc32": canter.agents.stored.checksum(text, tensors),
    }
    safetensors.torch.save_file(tensors, "forged", metadata)
    return "forged"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["network"].update(net_arch=[65536] * 3), "more weights than it holds"),
        (lambda d: d["network"].update(net_arch=[1] * 10**5), "more layers than it holds"),
        (lambda d: d["task"]["action_space"].update(n=10**7), "more weights than it holds"),
        (lambda d: d["task"]["action_space"].update(n=10**12), "the limit"),
        (lambda d: d["task"]["observation_space"].update(shape=[10**6] * 3), "the limit"),
        (lambda d: d.pop("design"), "it lacks 'design'"),
    ],
    ids=range(6),
)
def test_a_policy_that_claims_huge_shapes_is_refused(stored, change, message):
    with pytest.raises(FileError, match=message):
        canter.load(forged(stored, change))


def test_a_policy_cannot_name_a_function_to_call(stored):
    policy = canter.load(forged(stored, lambda d: d["env"].update(wrappers=["builtins:exit"])))
    with pytest.raises(SettingError, match="not a subclass"):
        policy.make_env()


def test_newer_formats_and_strangers_are_named(stored):
    shutil.copytree(stored, "run")
    with zipfile.ZipFile("run/checkpoint.zip", "w") as archive:
        archive.writestr("state.json", '{"format": 99}')
    with pytest.raises(FileError, match=r"checkpoint\.zip has format 99"):
        canter.resume("run")
    Path("run/canter.json").write_text('{"format": 99}')
    torch.save({}, "pickled.pt")
    newer = forged(stored, id, version="99")
    for path, message in [
        ("run", "format 99"),
        (newer, "format 99"),
        ("pickled.pt", "not a Canter policy"),
        (".", "not a run folder"),
        ("nothing", "no run folder"),
    ]:
        with pytest.raises(FileError, match=message):
            canter.load(path)


plain = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text("ab1e-: #'é\n"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1", min_size=1), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(plain)
def test_written_settings_read_back_the_same(value):
    Path("c.yaml").write_bytes(to_yaml({"env_kwargs": value}))
    assert read_config(Path("c.yaml")) == {"env_kwargs": value}


def test_a_checkpoint_keeps_arrays_of_any_size_and_layout():
    arrays = [np.random.default_rng(0).random((1500, 1000)).T, np.empty((0, 3)), np.array(True)]
    tensor = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    with open("c", "wb") as file:
        checkpoint.write(file, {"arrays": arrays, "tensor": tensor, "big": 2**100})
    back = checkpoint.read(Path("c"))
    assert all(map(np.array_equal, back["arrays"], arrays))
    assert torch.equal(back["tensor"], tensor) and back["big"] == 2**100
