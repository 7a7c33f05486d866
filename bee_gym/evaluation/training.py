"""Training runs: a trainer's budget and seed, and the counting of its steps in any process."""

import functools
import inspect
import mmap
import operator
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, override

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from bee_gym.agent import AgentLike, Trainer
from bee_gym.factory import Env, EnvFactory
from bee_gym.introspection import get_name, get_signature, is_builtin
from bee_gym.noise import spawn_seeds
from bee_gym.options import Configurable, non_negative_integer, positive_integer

from .seeding import AgentSeeder, copy_agent, preserve_global_generators

DEFAULT_STEPS = 100_000
CHECKPOINT_COUNT = 10
_PROGRESS_REPORT_COUNT = 200
_REPORTED_STEPS_MARKER = "reported"  # An empty file, which adds 0 to the count.

type CheckpointCallback = Callable[[int, AgentLike], None]
"""Receives the number of steps so far, and the current policy."""


def is_trainer(agent: Any) -> bool:
    """Return whether `agent` has `train(env_factory, steps, seed)`, unlike SB3 and torch models."""
    train = getattr(agent, "train", None)
    if not callable(train) or hasattr(agent, "policy_class"):
        return False
    is_unbound = isinstance(agent, type) and inspect.isfunction(
        inspect.getattr_static(agent, "train")
    )
    try:
        get_signature(train).bind(*range(3 + is_unbound))
    except TypeError:
        return False
    return True


def spawn_training_seeds(seed: int, seed_count: int, namespace: str = "") -> list[int]:
    """Derive seeds below 2³¹, so that `seed + env_index` fits 32 bits.

    Args:
        seed: The root seed.
        seed_count: The number of training seeds.
        namespace: Selects an independent stream. `run`, `compare` and `benchmark` use "".
    """
    return list((spawn_seeds(seed, seed_count, f"{namespace}trainers") >> 33).tolist())


@dataclass(frozen=True)
class TrainerAdapter:
    """A trainer, with defaults for its optional methods.

    Attributes:
        trainer: An object for which `is_trainer` holds.
    """

    trainer: Trainer

    def bind_env(self, factory: EnvFactory) -> TrainerAdapter:
        """Return a trainer configured for `factory`, or raise ValueError if it is incompatible."""
        for_env = getattr(self.trainer, "for_env", None)
        return TrainerAdapter(for_env(factory)) if for_env else self

    def check_options(self, factory: EnvFactory) -> None:
        """Raise ValueError if the trainer is incompatible with `factory`."""
        self.bind_env(factory)

    def get_settings(self, factory: EnvFactory) -> Mapping[str, object] | None:
        """Return the trainer's options as they apply to `factory`, or None if it declares none."""
        trainer = self.bind_env(factory).trainer
        if not isinstance(trainer, Configurable):
            return None
        settings = getattr(trainer, "settings", None)
        return settings(factory) if callable(settings) else trainer.options

    def resolve_budget(self, factory: EnvFactory, steps: int | None) -> int:
        """Return `steps`, or if it is None the trainer's default budget on `factory`."""
        if steps is None:
            default_steps = getattr(self.bind_env(factory).trainer, "default_steps", None)
            steps = default_steps(factory) if default_steps else DEFAULT_STEPS
        return positive_integer("steps", steps)

    def train_policy(
        self,
        factory: EnvFactory,
        steps: int,
        seed: int,
        on_progress: Callable[[int], None] | None = None,
        on_checkpoint: CheckpointCallback | None = None,
        on_self_report: Callable[[], None] | None = None,
        checkpoint_count: int = CHECKPOINT_COUNT,
    ) -> tuple[AgentLike, int]:
        """Train a copy of the trainer.

        Args:
            factory: The environment.
            steps: The budget.
            seed: The training seed, which also seeds the global generators and the trainer's own.
            on_progress: Periodically receives the number of steps so far.
            on_checkpoint: Receives the checkpoints that the trainer offers.
            on_self_report: Called after training if a user's trainer called `count_steps`.
            checkpoint_count: The most calls of `on_checkpoint`, at equal intervals of steps.

        Returns:
            The policy, and the number of environment steps that training took.
        """
        report_interval = steps // _PROGRESS_REPORT_COUNT
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
            closing(StepCounter(directory, on_progress, report_interval)) as counter,
            preserve_global_generators(),
            AgentSeeder(self.trainer) as seeder,
        ):
            trainer = seeder.reseed_agent(copy_agent(self.bind_env(factory).trainer), seed)
            training_factory = TrainingFactory(
                factory, counter, steps, on_checkpoint, checkpoint_count
            )
            policy = trainer.train(training_factory, steps, seed)
            if jax := sys.modules.get("jax"):
                jax.effects_barrier()  # Compiled code runs asynchronously, and may still count.
            if policy is None:
                raise ValueError(f"{get_name(trainer)}.train must return the policy, got None")
            is_user_defined = not is_builtin(str(getattr(trainer.train, "__module__", None)))
            if on_self_report and is_user_defined and counter.has_reported_steps:
                on_self_report()
            return policy, counter.total


class TrainingFactory(EnvFactory):
    """The `env_factory` of a training run, whose environments count their steps.

    Args:
        env: The environment.
        counter: Receives the steps.
        budget: The training budget in steps.
        on_checkpoint: Receives one checkpoint in each interval of the budget.
        checkpoint_count: The number of those intervals.
    """

    def __init__(
        self,
        env: EnvFactory,
        counter: StepCounter,
        budget: int,
        on_checkpoint: CheckpointCallback | None,
        checkpoint_count: int = CHECKPOINT_COUNT,
    ) -> None:
        super().__init__(env)
        self._checkpoint_count = checkpoint_count
        self._uncounted, self._counter, self._budget = EnvFactory(env), counter, budget
        self._on_checkpoint, self._last_checkpoint_index = on_checkpoint, -1

    @override
    def __call__(self) -> Env:
        return StepCountingEnv(self._uncounted(), self._counter)

    @override
    def batch(
        self, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    ) -> VectorEnv[Any, Any, Any]:
        return StepCountingVectorEnv(self._uncounted.batch(num_envs, autoreset_mode), self._counter)

    @override
    def count_steps(self, steps: int) -> None:
        self._counter.add_reported_steps(non_negative_integer("steps", operator.index(steps)))

    @property
    @override
    def checkpoint_due(self) -> bool:
        is_new = self._last_checkpoint_index < self._checkpoint_index < self._checkpoint_count
        return self._on_checkpoint is not None and is_new

    @property
    def _checkpoint_index(self) -> int:
        return self._counter.total * self._checkpoint_count // self._budget

    @override
    def checkpoint(self, policy: AgentLike) -> None:
        if self._on_checkpoint and self.checkpoint_due:
            self._last_checkpoint_index = self._checkpoint_index
            self._on_checkpoint(self._counter.total, policy)

    @property
    @override
    def is_native(self) -> bool:
        """False, so that a trainer's calls of `run` go through `batch` and are counted."""
        return False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingFactory, (self._uncounted, self._counter, self._budget, None)


class StepCounter:
    """A count of environment steps, to which other processes can add.

    Args:
        directory: Where other processes keep their counts, one file each.
        on_progress: Receives the total, in the process that created the counter.
        report_interval: The steps of that process between calls of `on_progress`.
    """

    def __init__(
        self,
        directory: str,
        on_progress: Callable[[int], None] | None = None,
        report_interval: int = 1,
    ) -> None:
        self._directory, self._owner_pid = directory, os.getpid()
        self._on_progress, self._report_interval = on_progress, report_interval
        self._local_count = self._next_report_count = 0
        self._has_marker = False

    def add_steps(self, steps: int) -> None:
        """Add `steps` to the count."""
        if os.getpid() != self._owner_pid:
            _map_count_file(self._directory, os.getpid())[0] += steps
            return
        self._local_count += steps
        if self._on_progress and self._local_count >= self._next_report_count:
            self._next_report_count = self._local_count + self._report_interval
            self._on_progress(self.total)

    def add_reported_steps(self, steps: int) -> None:
        """Add `steps` that a trainer reported, and that no environment counted."""
        self.add_steps(steps)
        if steps and not self._has_marker:
            self._has_marker = True
            with suppress(FileNotFoundError):  # Training has ended, or runs on another machine.
                Path(self._directory, _REPORTED_STEPS_MARKER).touch()

    @property
    def has_reported_steps(self) -> bool:
        """Whether any process has called `add_reported_steps`."""
        return Path(self._directory, _REPORTED_STEPS_MARKER).exists()

    @property
    def total(self) -> int:
        """The steps of all processes so far."""
        contents = (path.read_bytes() for path in Path(self._directory).glob("*"))
        return self._local_count + sum(int.from_bytes(data, sys.byteorder) for data in contents)

    def close(self) -> None:
        """Stop reporting progress. The trained policy may keep an environment and step it."""
        self._on_progress = None

    def __deepcopy__(self, memo: object) -> Self:
        return self  # The steps of a planner's copies of an environment count too.

    @override
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_owner_pid": None, "_on_progress": None}


@functools.lru_cache(maxsize=1)
def _map_count_file(directory: str, pid: int) -> memoryview:
    """Return one integer in a memory-mapped file, which survives if its process is killed."""
    if not Path(directory).is_dir():  # Training has ended, or runs on another machine.
        return memoryview(bytearray(8)).cast("q")
    with open(tempfile.mkstemp(dir=directory)[0], "r+b") as file:  # noqa: PTH123
        file.truncate(8)
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("q")


class StepCountingEnv(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Adds each step of `env` to `counter`."""

    def __init__(self, env: Env, counter: StepCounter) -> None:
        # With these arguments, `gym.make(env.spec)` creates an environment that also counts.
        RecordConstructorArgs.__init__(self, counter=counter)
        gymnasium.Wrapper.__init__(self, env)
        self._counter = counter

    @override
    def step(self, action: Any) -> Any:
        transition = self.env.step(action)
        self._counter.add_steps(1)
        return transition


class StepCountingVectorEnv(VectorWrapper):
    """Adds each step of a sub-environment of `env` to `counter`, unless it only autoresets."""

    def __init__(self, env: VectorEnv[Any, Any, Any], counter: StepCounter) -> None:
        super().__init__(env)
        self._counter = counter
        self._resets_next_step = env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
        self._done_mask = np.zeros(env.num_envs, bool)

    @override
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        reset_mask = (options or {}).get("reset_mask", slice(None))
        result = self.env.reset(seed=seed, options=options)
        self._done_mask[reset_mask] = False
        return result

    @override
    def step(self, actions: Any) -> Any:
        _, rewards, terminated, truncated, _ = transition = self.env.step(actions)
        self._counter.add_steps(len(rewards) - int(np.count_nonzero(self._done_mask)))
        if self._resets_next_step:
            self._done_mask = terminated | truncated
        return transition

    def __getattr__(self, name: str) -> Any:
        # Gymnasium's vector wrappers hide `call` and `get_attr`, which SB3 needs.
        return getattr(super().__getattribute__("env"), name)
