"""Loading of the pickles that any release wrote to a results directory."""

import io
import pickle
from dataclasses import dataclass
from typing import Any, ClassVar, Self, override

from bee_gym.introspection import get_signature, is_builtin
from bee_gym.options import Configurable

from .importing import append_cwd_to_path

MOVED_MODULES = {
    # 0.1.0
    "bee_agents.bayes": "bee_agents.context",
    "bee_agents.choice_kernel": "bee_agents.bandit.delta_rule",
    "bee_agents.climber": "bee_agents.flight.climber",
    "bee_agents.direct_actor": "bee_agents.bandit.policy_gradient",
    "bee_agents.epsilon_greedy": "bee_agents.bandit.delta_rule",
    "bee_agents.features": "bee_agents.flight.features",
    "bee_agents.forager": "bee_agents.flight.forager",
    "bee_agents.optimists": "bee_agents.bandit.exploration",
    "bee_agents.retuning": "bee_agents.context",
    "bee_agents.reversal_filter": "bee_agents.bandit.reversal_filter",
    "bee_agents.simple_rules": "bee_agents.bandit.rules",
    "bee_agents.softmax": "bee_agents.bandit.delta_rule",
    "bee_agents.td": "bee_agents.flight.td",
    "bee_gym.detector": "bee_gym.coding.detector",
    "bee_gym.landscapes": "bee_gym.tasks.peaks_forage.landscapes",
    "bee_gym.tasks.bandit": "bee_gym.tasks.two_flower_bandit.dynamics",
    "bee_gym.tasks.task": "bee_gym.task",
    "bee_gym.tasks.terrain": "bee_gym.tasks.forest_field.terrain",
    # 0.2.0
    "bee_agents.bandit.choice_kernel": "bee_agents.bandit.delta_rule",
    "bee_agents.bandit.direct_actor": "bee_agents.bandit.policy_gradient",
    "bee_agents.bandit.epsilon_greedy": "bee_agents.bandit.delta_rule",
    "bee_agents.bandit.index": "bee_agents.bandit.exploration",
    "bee_agents.bandit.optimists": "bee_agents.bandit.exploration",
    "bee_agents.bandit.simple_rules": "bee_agents.bandit.rules",
    "bee_agents.bandit.softmax": "bee_agents.bandit.delta_rule",
    "bee_agents.context.bayes": "bee_agents.context",
    "bee_agents.context.retuning": "bee_agents.context",
    "bee_agents.maze.matcher": "bee_agents.maze",
    "bee_agents.maze.planner": "bee_agents.maze",
    "bee_agents.baselines.gru_trainer": "bee_agents.baselines.jax_trainers",
    "bee_gym.faces.jax.env": "bee_gym.envs.jax.env",
    "bee_gym.faces.jax.params": "bee_gym.envs.jax.params",
    "bee_gym.faces.single": "bee_gym.envs.single",
}
"""The current name of each released module whose contents moved together."""

MOVED_NAMES = {
    # 0.1.0
    "bee_agents.features:_linear": "bee_agents.flight.features:_compute_linear_features",
    "bee_agents.features:features_or_none": "bee_agents.flight.features:validate_features",
    "bee_agents.nectar_scale:RichnessBee": "bee_agents.bandit.common:NormalizedRewardAgent",
    "bee_agents.softmax:_utility": "bee_agents.bandit.delta_rule:_validate_utility",
    "bee_gym.detector:detector_or_none": "bee_gym.coding.detector:validate_optional_detector",
    "bee_gym.tasks.bandit:_reward_probs": (
        "bee_gym.tasks.two_flower_bandit.dynamics:_validate_reward_probs"
    ),
    "bee_gym.landscapes:_bump": "bee_gym.tasks.peaks_forage.landscapes:_validate_bump",
    # 0.2.0
    "bee_agents.bandit.flowers:FlowerBee": "bee_agents.bandit.common:MultiArmAgent",
    "bee_agents.bandit.nectar_scale:RichnessBee": "bee_agents.bandit.common:NormalizedRewardAgent",
    "bee_agents.bandit.starting_values:YELLOW_FIRST": (
        "bee_agents.bandit.delta_rule:DEFAULT_INITIAL_VALUES"
    ),
    "bee_agents.bandit.starting_values:starting_values": (
        "bee_agents.bandit.delta_rule:_validate_initial_values"
    ),
    "bee_agents.bandit.utility:utility_or_none": "bee_agents.bandit.delta_rule:_validate_utility",
    "bee_agents.flight.features:_linear": "bee_agents.flight.features:_compute_linear_features",
    "bee_agents.flight.features:features_or_none": "bee_agents.flight.features:validate_features",
    "bee_agents.tuned:_tunable": "bee_agents.tuned:_load_tunable_agent",
    "bee_gym.maths:Table": "bee_gym.maths:LookupTable",
    "bee_gym.maths:Tables": "bee_gym.maths:LookupTables",
    "bee_gym.maths:largest": "bee_gym.maths:find_max_and_argmax",
    "bee_gym.noise:Dice": "bee_gym.noise:CounterRNG",
    "bee_gym.noise:Luck": "bee_gym.noise:NoiseBuffer",
    "bee_gym.options:Check": "bee_gym.options:Validator",
    "bee_gym.options:LARGEST": "bee_gym.options:MAX_OPTION_MAGNITUDE",
    "bee_gym.options:Number": "bee_gym.options:NumberValidator",
    "bee_gym.options:count": "bee_gym.options:positive_integer",
    "bee_gym.options:flag": "bee_gym.options:validate_bool",
    "bee_gym.options:natural": "bee_gym.options:non_negative_integer",
    "bee_gym.options:number": "bee_gym.options:finite_number",
    "bee_gym.options:one_of": "bee_gym.options:make_choice_validator",
    "bee_gym.options:optional": "bee_gym.options:make_optional_validator",
    "bee_gym.options:pair": "bee_gym.options:make_pair_validator",
    "bee_gym.options:refuse": "bee_gym.options:raise_invalid_value",
    "bee_gym.options:refuse_unknown": "bee_gym.options:validate_option_names",
    "bee_gym.options:several": "bee_gym.options:make_sequence_validator",
    "bee_gym.options:whole": "bee_gym.options:make_integer_validator",
    "bee_gym.task:every": "bee_gym.task:is_period_boundary",
    "bee_gym.task:named": "bee_gym.task:make_named_tuple",
    "bee_agents.baselines.settings:Preset": "bee_agents.baselines.settings:PresetTrainer",
    "bee_gym.dials:_checked": "bee_gym.dials:_validate_randomizable",
    "bee_gym.dials:_Range": "bee_gym.dials:_RangeDistribution",
    "bee_gym.maths:_in_library": "bee_gym.maths:_call_array_function",
    "bee_gym.task:_Lazy": "bee_gym.task:_LazyHook",
    "bee_gym.faces.jax.params:Made": "bee_gym.envs.jax.params:StaticTask",
    "bee_gym.coding.detector:detector_or_none": (
        "bee_gym.coding.detector:validate_optional_detector"
    ),
    "bee_gym.tasks.two_flower_bandit.dynamics:_reward_probs": (
        "bee_gym.tasks.two_flower_bandit.dynamics:_validate_reward_probs"
    ),
    "bee_gym.tasks.garden.grid:checked_flowers": "bee_gym.tasks.garden.grid:validate_flowers",
    "bee_gym.tasks.garden.grid:checked_layout": "bee_gym.tasks.garden.grid:validate_layout",
    "bee_gym.tasks.garden.dynamics:_NoTable": "bee_gym.tasks.garden.dynamics:_UndefinedTable",
    "bee_gym.tasks.peaks_forage.dynamics:_landscape": (
        "bee_gym.tasks.peaks_forage.dynamics:_validate_landscape"
    ),
    "bee_gym.tasks.peaks_forage.landscapes:_bump": (
        "bee_gym.tasks.peaks_forage.landscapes:_validate_bump"
    ),
    "bee_gym.running.parcels:_cached": "bee_gym.execution.serialization:restore_cached_function",
    "bee_gym.running.parcels:_factory": "bee_gym.execution.serialization:restore_env_factory",
}
"""The current `module:name` of each released class or function that was renamed or moved alone."""

RENAMED_ATTRIBUTES = {
    "bee_gym.envs.jax.env:JaxEnv": {"_form": "_state_spec"},
    "bee_gym.envs.jax.params:Params": {"made": "static_task"},
    "bee_gym.episode:Episode": {"luck": "noise_buffer", "drawn": "sampled_values"},
    "bee_gym.noise:NoiseBuffer": {
        "_block": "_block_steps",
        "_draw": "_sampler",
        "_drawn_ahead": "_prefetched_columns",
    },
}
"""For each class, by its current name, the current names of its released attributes."""

DISCARDED_NAMES = {
    # 0.1.0
    "bee_agents.retuning:_Tunings",
    "bee_gym.mind:Mind",
    "bee_gym.mind:_draw",
    # 0.2.0
    "bee_agents.context.joint_filter:JointFilter",
    "bee_agents.context.retuning:_Tunings",
    "bee_gym.agent.episode:AgentEpisode",
    "bee_gym.agent.episode:_draw",
    "bee_gym.faces.single:_Slot",
}
"""Names that occur only in caches, buffers or an agent's episode in progress: none is needed."""


@dataclass(frozen=True)
class StoredObject:
    """A pickle from a results directory. Loading it may run users' code."""

    content: bytes

    def load(self) -> Any:
        """Return the object. Built-in agents and tasks in it are rebuilt from their options."""
        append_cwd_to_path()
        return _MigratingUnpickler(io.BytesIO(self.content)).load()


class _Discarded:
    """The placeholder for one of `DISCARDED_NAMES`."""

    def __new__(cls, *args: object) -> Self:
        return super().__new__(cls)


def _rename_attributes(state: object, renames: dict[str, str]) -> object:
    """Apply `renames` to a pickled state, which is a dict or a pair (dict, slots)."""
    if isinstance(state, tuple):
        return tuple(_rename_attributes(part, renames) for part in state)
    if isinstance(state, dict):
        return {renames.get(name, name): value for name, value in state.items()}
    return state


class _MigratingUnpickler(pickle._Unpickler):  # The C unpickler has no hook for BUILD.
    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    @override
    def find_class(self, module: str, name: str) -> Any:
        if not is_builtin(module):
            return super().find_class(module, name)
        stored_name = f"{module}:{name}"
        if stored_name in DISCARDED_NAMES:
            return _Discarded
        current_name = MOVED_NAMES.get(stored_name, f"{MOVED_MODULES.get(module, module)}:{name}")
        try:
            return super().find_class(*current_name.split(":"))
        except (ModuleNotFoundError, AttributeError) as error:
            raise ValueError(
                f"a stored object refers to {stored_name}, which this version of bee-gym lacks"
            ) from error

    def _build_object(self) -> None:
        obj, state = self.stack[-2:]
        if isinstance(obj, Configurable) and is_builtin(type(obj).__module__):
            names = get_signature(type(obj).__init__).parameters.keys() & state.keys()
            type(obj).__init__(obj, **{name: state[name] for name in names})
            self.stack.pop()
            return
        if isinstance(obj, _Discarded):
            self.stack.pop()
            return
        if isinstance(obj, Configurable) and isinstance(state, dict):  # a user's subclass
            self.stack[-1] = {
                name: value for name, value in state.items() if not isinstance(value, _Discarded)
            }
        for cls in type(obj).__mro__:
            if renames := RENAMED_ATTRIBUTES.get(f"{cls.__module__}:{cls.__name__}"):
                self.stack[-1] = _rename_attributes(state, renames)
        super().load_build()  # type: ignore[misc]

    dispatch[pickle.BUILD[0]] = _build_object
