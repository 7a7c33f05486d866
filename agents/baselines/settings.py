"""Lookup of a trainer's hyperparameters for an environment, in `settings.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

from bee_gym.factory import EnvFactory, EnvLike
from bee_gym.options import Configurable

type Settings = dict[str, Any]


@cache
def _load_settings_tables() -> dict[str, Settings]:
    return tomllib.loads(files(__package__).joinpath("settings.toml").read_text(encoding="utf-8"))


class PresetTrainer(Configurable):
    """A trainer that reads each option that is None from `settings.toml`."""

    table: ClassVar[str]
    """The name of the trainer's table in that file."""

    def get_table_names(self) -> list[str]:
        """Return the names of the trainer's tables, in increasing precedence."""
        return [self.table]

    def settings(self, env: EnvLike) -> Settings:
        """Return the options that training on `env` would use, and the default `steps`."""
        factory = EnvFactory.from_env_like(env)
        env_names = [cls.__name__ for cls in reversed(type(factory.task).__mro__)]
        if spec := factory.sample.unwrapped.spec:
            env_names.append(spec.id)
        if factory.ladder:  # The benchmark allows one setting for each ladder.
            env_names = [factory.ladder]
        tables = _load_settings_tables()
        base_tables = [tables.get(name, {}) for name in ("shared", *self.get_table_names())]
        env_tables = [table.get(name, {}) for name in env_names for table in base_tables]
        option_names = {"steps", *self.options}
        return {
            name: value
            for table in (*base_tables, *env_tables, self.options)  # in increasing precedence
            for name, value in table.items()
            if name in option_names and value is not None
        }

    def default_steps(self, env_factory: EnvLike) -> int:
        """Return the training budget for which the settings of `env_factory` were tuned."""
        return int(self.settings(env_factory)["steps"])


def fit_rollouts_to_budget(settings: Settings, steps: int) -> Settings:
    """Shrink the rollout of `settings` to at most `steps`, and round `steps` to whole rollouts."""
    n_steps = min(settings["n_steps"], steps)
    n_envs = min(settings["n_envs"], steps // n_steps)
    steps -= steps % (n_envs * n_steps)
    return settings | {"n_steps": n_steps, "n_envs": n_envs, "steps": steps}


def find_largest_divisor(dividend: int, max_divisor: int) -> int:
    """Return the largest divisor of `dividend` that is at most `max_divisor`."""
    candidates = range(min(max_divisor, dividend), 0, -1)
    return next(divisor for divisor in candidates if dividend % divisor == 0)
