import hypothesis
import pytest

from truemeans import plan
from truemeans.cpu import threads

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def compiled(monkeypatch):
    """Use kernels, threads and bounds on inputs that would be too small for them."""
    monkeypatch.setattr(plan, "plain_serves", lambda *_: False)
    monkeypatch.setattr(plan, "FEWEST_PAIRS_FOR_BOUNDS", 0)
    monkeypatch.setattr(plan, "MOST_WORK_UNFILTERED", 0)
    monkeypatch.setattr(plan, "BYTES_PER_THREAD", 0)
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 100)
    monkeypatch.setattr(threads, "SHORTEST_TASK", 100)


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setattr(plan, "plain_serves", lambda *_: True)


@pytest.fixture(params=["plain", "compiled"])
def either_engine(request):
    request.getfixturevalue(request.param)
