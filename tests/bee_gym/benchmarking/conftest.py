import gymnasium
import pytest

from bee_gym.benchmarking import Ladder, Rung
from bee_gym.registry import CUSTOM_LADDERS


@pytest.fixture
def custom_ladder():
    """A ladder that is not registered yet. All custom ladders are unregistered afterwards."""
    rungs = [Rung(str(delay), "bee_gym.tasks:YMaze", {"delay": delay}, 20) for delay in (1, 3)]
    yield Ladder("silence", "Can it wait?", "steps of delay", rungs, transfer=True)
    while CUSTOM_LADDERS:
        for env_id in CUSTOM_LADDERS.popitem()[1].ids:
            gymnasium.registry.pop(env_id, None)
