"""The clock and the evaluation schedule that every trainer in training_speed.py reports to."""

import time
from typing import Any, NamedTuple, override

import bee_gym
from bee_gym.factory import EnvFactory

TARGET_SCORE = 0.9
EVALUATION_GROWTH = 1.1
"""The minimum ratio of the training steps at two consecutive evaluations."""

_MAX_EVALUATION_STEPS = 100_000
_MAX_EVALUATION_EPISODES = 2000


class TargetReached(Exception):
    """Stops a training run whose policy has reached `TARGET_SCORE`."""


class Timing(NamedTuple):
    """The result of one training run.

    Attributes:
        compile_seconds: The CPU time of tracing, compiling and initialising.
        steps_per_second: The steady-state rate.
        steps: The training steps until `TARGET_SCORE`, or else until the end of the run.
        score: The last score, or None if the run had no evaluations.
    """

    compile_seconds: float
    steps_per_second: float
    steps: int
    score: float | None


class TrainingMonitor(EnvFactory):
    """An `env_factory` that records CPU time against steps, from the moment of its creation.

    Args:
        env: The environment.
        score_range: The returns that score 0 and 1. If it is None, no policy is evaluated.
    """

    def __init__(self, env: EnvFactory, score_range: tuple[float, float] | None = None) -> None:
        super().__init__(env)
        self.score_range = score_range
        self.score: float | None = None
        self._evaluation_env = EnvFactory(env)
        self._steps = self._evaluated_steps = 0
        self._progress: list[tuple[int, float]] = []
        self._start_time = time.process_time()

    @override
    def count_steps(self, steps: int) -> None:
        self._steps += steps
        self._progress.append((self._steps, time.process_time() - self._start_time))
        self._stop_at_target()

    @property
    def has_reached_target(self) -> bool:
        """Whether a policy has scored at least `TARGET_SCORE`."""
        return self.score is not None and self.score >= TARGET_SCORE

    def _stop_at_target(self) -> None:
        if self.has_reached_target and len(self._progress) > 1:  # A rate needs two reports.
            raise TargetReached

    @property
    @override
    def checkpoint_due(self) -> bool:
        is_scheduled = self._steps >= EVALUATION_GROWTH * self._evaluated_steps
        return self.score_range is not None and is_scheduled

    @override
    def checkpoint(self, policy: Any) -> None:
        """Score the greedy `policy` on held-out episodes, and raise `TargetReached` if it passes.

        The time since the last `count_steps` is excluded, because it includes copying the policy.
        """
        if self.score_range is None or not self.checkpoint_due:
            return
        env, (chance, ceiling) = self._evaluation_env, self.score_range
        episode_count = _MAX_EVALUATION_STEPS // env.require_episode_length()
        episode_count = min(episode_count, _MAX_EVALUATION_EPISODES)
        result = bee_gym.run(policy, env, episodes=episode_count, record=False, deterministic=True)
        self.score = float(result.returns.mean() - chance) / (ceiling - chance)
        self._evaluated_steps = self._steps
        self._start_time = time.process_time() - self._progress[-1][1]
        self._stop_at_target()

    def compute_timing(self) -> Timing:
        """Return the rate after the first report, and that report's time beyond this rate."""
        (first_steps, first_time), (last_steps, last_time) = self._progress[0], self._progress[-1]
        rate = (last_steps - first_steps) / (last_time - first_time)
        steps = self._evaluated_steps if self.has_reached_target else last_steps
        return Timing(first_time - first_steps / rate, rate, steps, self.score)
