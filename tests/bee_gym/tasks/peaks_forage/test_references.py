from itertools import islice

import gymnasium
import numpy as np
import pytest

from bee_gym import Detector, GaussianLandscape, references, run
from bee_gym.ceilings import Rollout
from bee_gym.tasks import PeaksForage
from bee_gym.tasks.peaks_forage.references import OraclePolicy, ParticleFilter

ENV_ID = "PeaksForage-v0"
NOISY_OPTIONS = {"noisy_nectar": True, "context": "random"}


@pytest.mark.parametrize(
    ("env_id", "options", "chance", "min_observer", "min_oracle"),
    [
        (ENV_ID, {}, 261.3, 434, 460.9),
        (ENV_ID, {"context": "field"}, 239.2, 390, 413.6),
        ("NoisyPeaks-v0", {}, 250, 400, (460.9 + 413.6) / 2),
    ],
)
def test_references_have_expected_values(env_id, options, chance, min_observer, min_oracle):
    scores = references(env_id, options)
    assert scores.chance.value == pytest.approx(chance, abs=0.5)
    assert scores.observer.value - 3 * scores.observer.stderr > min_observer
    assert scores.all_knowing.value > min_oracle - 3 * scores.all_knowing.stderr
    assert [score.kind for _, score in scores.items()] == ["exact"] + 3 * ["best known"]


@pytest.fixture
def reduced_simulation_budgets(monkeypatch):
    """A fifth of the simulated steps, for tests that do not depend on the references' precision."""
    module = "bee_gym.tasks.peaks_forage.references"
    monkeypatch.setattr(f"{module}._ORACLE_STEP_BUDGET", 3e5)
    monkeypatch.setattr(f"{module}._FILTER_STEP_BUDGET", 4e4)


@pytest.mark.usefixtures("reduced_simulation_budgets")
@pytest.mark.parametrize(
    "options",
    [
        {
            "landscape": GaussianLandscape([(1, 2, 3, 1.5), (-2, 0, -1, 0.5)]),
            "context": "field",
            "switch_every": 40,
            "step_length": 0.3,
        },
        {"detector": Detector(0.5), **NOISY_OPTIONS},
        {"landscape": lambda x, y: np.sin(5 * x) * np.cos(4 * y), "detector": Detector()},
    ],
)
def test_references_bound_builtin_agents_with_custom_options(options):
    options = {**options, "max_episode_steps": 70}
    scores = references(ENV_ID, options)
    random, td, climber = (
        run(agent, ENV_ID, episodes=2000, env_kwargs=options, record=False).returns
        for agent in ("random", "td", "climber")
    )
    assert random.mean() == pytest.approx(scores.chance.value, abs=4 * random.std() / 2000**0.5)
    assert max(td.mean(), climber.mean()) < scores.observer.value < scores.all_knowing.value


def test_references_do_not_cache_custom_landscape():
    height = 1
    options = {"landscape": lambda x, y: height, "max_episode_steps": 2}
    assert [score.value for _, score in references(ENV_ID, options).items()] == [2] * 4
    height = -1
    assert [score.value for _, score in references(ENV_ID, options).items()] == [0] * 4


class VectorEnvRollout:
    """A stand-in for `Rollout` that exposes only a vector environment's float32 observations."""

    def __init__(self, options, num_envs):
        self._envs = gymnasium.make_vec(ENV_ID, num_envs, **options)
        self.observation = tuple(self._envs.reset(seed=0)[0].T)
        self.bees, self.steps = num_envs, 0

    def step(self, actions):
        observations, rewards, *_ = self._envs.step(actions)
        self.observation, self.steps = tuple(observations.T), self.steps + 1
        return rewards


@pytest.mark.parametrize(
    "options",
    [
        {},
        {**NOISY_OPTIONS, "switch_every": 20},
        {"detector": Detector(), "context": "random"},
        {"detector": Detector(), **NOISY_OPTIONS},
    ],
)
def test_particle_filter_uses_only_observations(options):
    task = PeaksForage(**options)
    oracle = OraclePolicy(task, 40)
    expected, actual = (
        sum(islice(ParticleFilter(task, oracle).run_rollout(rollout), 40))
        for rollout in (Rollout(task, np.arange(30)), VectorEnvRollout(options, 30))
    )
    assert actual == pytest.approx(expected)
