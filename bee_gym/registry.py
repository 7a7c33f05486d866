"""Registration of tasks and benchmark levels as Gymnasium environment ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium

lazy from .task import Task

type _TaskSource = type[Task] | str  # A dataclass would evaluate this, and import the task module.

_SINGLE_ENTRY_POINT = "bee_gym.envs.single:TaskEnv"
_VECTOR_ENTRY_POINT = "bee_gym.envs.vector:TaskVectorEnv"
_MEAN_NAMES = "all", "overall"  # The tables use these for the mean over ladders.

SUMMARIES: dict[str, str] = {}
"""The `summary` of each id, which `bee-gym list` shows instead of the task's docstring."""

CORE_IDS: list[str] = []
"""The default environment ids of `compare`."""


def register(
    env_id: str,
    task: type[Task] | str,
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
    summary: str = "",
    core: bool = False,
    **options: object,
) -> None:
    """Register a task under an id, for `gym.make`, `gym.make_vec` and all of bee-gym's tools.

    Args:
        env_id: The id, such as `"MyTask-v0"`.
        task: A subclass of `Task`, or its entry point as `"module:Class"`.
        max_episode_steps: The time limit, as in `gymnasium.register`.
        reward_threshold: The return that counts as solving it, as in `gymnasium.register`.
        summary: Its line in `bee-gym list`. By default, the first line of the task's docstring.
        core: Whether it is one of the default environments of `compare`.
        **options: The values of the task's options under this id.
    """
    SUMMARIES[env_id] = summary
    if core:
        CORE_IDS.append(env_id)
    gymnasium.register(
        env_id,
        entry_point=_SINGLE_ENTRY_POINT,
        vector_entry_point=_VECTOR_ENTRY_POINT,
        max_episode_steps=max_episode_steps,
        reward_threshold=reward_threshold,
        kwargs={"task": task, **options},
        # The environment enforces the call order itself, and each wrapper would slow every step.
        order_enforce=False,
        disable_env_checker=True,
    )


@dataclass(frozen=True)
class Rung:
    """One difficulty level of a `Ladder`.

    Attributes:
        label: The level's value on the ladder's `axis`.
        task: A subclass of `Task`, or its entry point as `"module:Class"`.
        options: The values of the task's options, and `max_episode_steps` if it needs a time limit.
        episodes: The number of evaluation episodes in the full protocol.
    """

    label: str
    task: _TaskSource
    options: Mapping[str, Any] = field(default_factory=dict)
    episodes: int = 1000

    def __post_init__(self) -> None:
        if not isinstance(self.label, str):
            raise ValueError(f"the label of a Rung must be a string, got {self.label!r}")
        if not (isinstance(self.task, type) or ":" in str(self.task)):
            raise ValueError(
                f"the task of a Rung must be a Task subclass or 'module:Class', got {self.task!r}"
            )
        if not (isinstance(self.episodes, int) and self.episodes >= 2):
            raise ValueError(f"episodes must be an integer, 2 or more, got {self.episodes!r}")


@dataclass(frozen=True)
class Ladder:
    """A series of environments that test one capability at increasing difficulty.

    Attributes:
        name: The name of the capability, in lower-case letters, which is part of each level's id.
        question: The capability that a high score demonstrates.
        axis: The quantity that the levels' labels are values of.
        rungs: The difficulty levels, easiest first.
        transfer: Whether each policy is also evaluated on the next level, which must have the same
            action space and observation shape.
    """

    name: str
    question: str
    axis: str
    rungs: Sequence[Rung]
    transfer: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch("[a-z]+([-_][a-z]+)*", str(self.name)) or self.name in _MEAN_NAMES:
            raise ValueError(
                "the name of a Ladder must be lower-case words joined by - or _, other than "
                f"{' or '.join(_MEAN_NAMES)}; got {self.name!r}"
            )
        is_sequence = isinstance(self.rungs, Sequence) and self.rungs
        if not (is_sequence and all(isinstance(rung, Rung) for rung in self.rungs)):
            raise ValueError(f"rungs must be a list of one or more Rung, got {self.rungs!r}")
        if self.transfer and len(self.rungs) == 1:
            raise ValueError("transfer=True requires at least 2 rungs, got 1")

    @property
    def ids(self) -> list[str]:
        """The environment id of each level."""
        return [f"Bee{self.name.title()}{index + 1}-v0" for index in range(len(self.rungs))]


LADDERS: dict[str, Ladder] = {}
"""The benchmark's ladders, by name."""

CUSTOM_LADDERS: dict[str, Ladder] = {}
"""The users' ladders from `register_ladder`, by name."""


def register_rungs(ladder: Ladder) -> None:
    """Register the id of each level of `ladder`."""
    for env_id, rung in zip(ladder.ids, ladder.rungs, strict=True):
        register(env_id, rung.task, **rung.options)


def register_ladder(ladder: Ladder) -> None:
    """Register the ids of a custom `ladder`, replacing any earlier custom ladder of its name."""
    if ladder.name in LADDERS:
        raise ValueError(f"{ladder.name!r} is the name of a built-in ladder; choose another name")
    if previous := CUSTOM_LADDERS.get(ladder.name):
        for env_id in previous.ids:
            gymnasium.registry.pop(env_id, None)
    CUSTOM_LADDERS[ladder.name] = ladder
    register_rungs(ladder)


def find_ladder_name(env_id: str) -> str | None:
    """Return the name of the ladder that contains `env_id`, or None if there is none."""
    ladders = LADDERS | CUSTOM_LADDERS
    return next((name for name, ladder in ladders.items() if env_id in ladder.ids), None)


def is_registered(env_id: str) -> bool:
    """Return whether `env_id` was registered with `register`."""
    spec = gymnasium.registry.get(env_id)
    return spec is not None and spec.entry_point == _SINGLE_ENTRY_POINT


def env_ids() -> list[str]:
    """List the ids from `register` in registration order, except the benchmark's levels."""
    return [
        env_id
        for env_id in gymnasium.registry
        if is_registered(env_id) and not find_ladder_name(env_id)
    ]
