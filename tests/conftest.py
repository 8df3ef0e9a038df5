import pytest
import torch
from helpers import LEARNERS, NEURAL
from hypothesis import HealthCheck, Phase, settings

from canter.agents.registry import AGENTS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("no-shrinking", settings.get_profile("seeded"), phases=[Phase.generate])
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """Each test works in an empty folder, on one thread, from the same torch seed."""
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(params=list(AGENTS))
def agent(request):
    """A test that takes this runs for every agent, so a new agent inherits the suite."""
    return request.param


@pytest.fixture(params=LEARNERS)
def learner(request):
    """Every agent that learns from steps, and so needs no transition table."""
    return request.param


@pytest.fixture(params=NEURAL)
def neural(request):
    return request.param
