import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from canter.envs.actions import Actions
from canter.envs.observations import Observations
from canter.envs.task import Task
from canter.errors import SettingError

counts = st.lists(st.integers(1, 5), min_size=1, max_size=3)
bounds = st.tuples(st.sampled_from([-np.inf, -3.0, 10.0]), st.sampled_from([10.0, 20.5, np.inf]))
leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    counts.map(lambda n: spaces.MultiDiscrete(n, start=[1 - k for k in n])),
    st.integers(1, 4).map(lambda n: spaces.MultiBinary([n])),
    st.lists(bounds, min_size=1, max_size=3).map(lambda b: spaces.Box(*np.float32(b).T)),
    st.just(spaces.Box(-2, 7, (2, 2), np.int16)),
)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("ab.'", max_size=3), inner, min_size=1, max_size=3).map(
            spaces.Dict
        )
    ),
    max_leaves=6,
)


@given(trees, leaves)
def test_a_task_survives_json(observations, actions):
    task = Task(Observations(observations), Actions(actions))
    back = Task.from_json(json.loads(json.dumps(task.to_json())), "auto")
    assert (back.observations.space, back.actions.space) == (observations, actions)
    task.check_fits(back)


@given(trees)
def test_a_tree_is_flattened_without_loss(space):
    space.seed(0)
    observations, sample = Observations(space), space.sample()
    batch = observations.empty(1)
    observations.write(batch, 0, sample)
    assert len(batch) == len(observations.leaves) and observations.first_fault(batch) is None
    back = observations.nest({leaf.path: batch[leaf.key][0] for leaf in observations.leaves})
    assert np.array_equal(spaces.flatten(space, back), spaces.flatten(space, sample))


@given(leaves, st.integers(0, 99))
def test_whatever_an_agent_picks_is_legal(space, seed):
    actions, rng = Actions(space), np.random.default_rng(seed)
    picks = (
        rng.integers(actions.counts, size=(8, actions.size))
        if actions.counts
        else rng.normal(0, 3, (8, actions.size))
    )
    assert all(space.contains(action) for action in actions.to_env(picks))


def test_minus_one_to_one_spans_lopsided_bounds():
    actions = Actions(spaces.Box(np.float32([10, -1]), np.float32([20, 7])))
    assert actions.to_env(np.array([[-1, 1], [0.4, 0], [9, -9]])).tolist() == [
        [10, 7],
        [17, 3],
        [20, -1],
    ]


@pytest.mark.parametrize(
    ("shape", "dtype", "high", "kind"),
    [
        ((4, 84, 84), np.uint8, 255, "chw"),
        ((210, 160, 3), np.uint8, 255, "hwc"),
        ((3, 60, 80), np.float32, 1, "chw"),
        ((7, 7, 3), np.uint8, 255, "hwc"),
        ((7, 7, 20), np.uint8, 1, "hwc"),
        ((10, 10, 6), np.bool_, 1, "hwc"),
        ((12, 10, 10), np.float32, 1, "chw"),
        ((4, 32, 32, 3), np.uint8, 255, "hwc"),
        ((10, 10), np.float32, 1, "chw"),
        ((8, 17), np.float32, np.inf, "vector"),
        ((3, 3, 2), np.int8, 1, "vector"),
        ((128,), np.uint8, 255, "vector"),
    ],
)
def test_images_are_recognised(shape, dtype, high, kind):
    assert Observations(spaces.Box(0, high, shape, dtype)).leaves[0].kind == kind


def test_an_ambiguous_layout_must_be_declared():
    cube = spaces.Box(0, 255, (8, 8, 8), np.uint8)
    with pytest.raises(SettingError, match="set image_layout"):
        Observations(cube)
    assert Observations(cube, "hwc").leaves[0].kind == "hwc"


def test_an_unreadable_space_is_named():
    with pytest.raises(SettingError, match=r"obs\['mission'\] is a Text space"):
        Observations(spaces.Dict(mission=spaces.Text(9)))
