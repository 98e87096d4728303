import hypothesis
import pytest
from helpers import EAGER_PLANNING

from truemeans.backends.local import planner, waiting
from truemeans.cpu.jit import ahead, kernels

kernels.checks_arguments = True

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Otherwise each worker would compile the same kernels at the same time."""
    ahead.compile_all()


@pytest.fixture
def compiled(monkeypatch):
    for setting in EAGER_PLANNING:
        monkeypatch.setattr(*setting)


@pytest.fixture
def unfiltered(compiled, monkeypatch):
    monkeypatch.setattr(planner, "FEWEST_ROWS_TO_FILTER", 2**62)


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setattr(waiting, "plain_serves", lambda *_: True)


@pytest.fixture(params=["plain", "compiled"])
def either_engine(request):
    request.getfixturevalue(request.param)
