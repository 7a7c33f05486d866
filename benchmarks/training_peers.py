"""The JAX peers of training_speed.py: the recurrent PPO of pobax and that of memorax.

Neither installs on Python 3.15 with its dependencies. Both run there without the packages in
`UNUSED_MODULES`, so they use the same interpreter, JAX and environments as bee-gym.
"""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple, override
from unittest.mock import MagicMock, patch

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState
from training_monitor import TrainingMonitor

from bee_gym import make_jax
from bee_gym.maths import Array

type Settings = Mapping[str, Any]

UNUSED_MODULES = (
    *("neptune_scale", "tensorboardX", "wandb", "orbax", "seaborn"),  # logs, files and plots
    *("navix", "pobax.envs"),  # other environments
    "definitions",  # pobax imports it for paths, but does not include it in its wheel.
    "tensorflow_probability",  # distrax only converts to and from its distributions.
)


class _UnusedModuleFinder(MetaPathFinder, Loader):
    """Imports a mock for each of `UNUSED_MODULES`, and for each of their submodules."""

    @override
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        is_unused = any(f"{fullname}.".startswith(f"{name}.") for name in UNUSED_MODULES)
        return ModuleSpec(fullname, self, is_package=True) if is_unused else None

    @override
    def create_module(self, spec: ModuleSpec) -> Any:
        return MagicMock(name=spec.name, __spec__=spec, __path__=[])

    @override
    def exec_module(self, module: object) -> None:
        pass


def import_peer(module_name: str) -> Any:
    """Import `module_name` with mocks in place of `UNUSED_MODULES`."""
    with patch.object(sys, "meta_path", [_UnusedModuleFinder(), *sys.meta_path]):
        return import_module(module_name)


class _Encoder(nn.Module):
    """One dense ReLU layer, which replaces the four layers of pobax's encoder."""

    hidden_size: int

    @nn.compact
    def __call__(self, observation: jax.Array) -> jax.Array:
        initializer = nn.initializers.orthogonal(2)  # as in the first of those layers
        return nn.relu(nn.Dense(self.hidden_size, kernel_init=initializer)(observation))


class _PobaxObservation(NamedTuple):
    obs: jax.Array
    action_mask: None = None


class _PobaxEnv:
    """A task with the batched interface that pobax's `get_env` returns, without its logging."""

    def __init__(self, monitor: TrainingMonitor) -> None:
        self._env, self.params = make_jax(monitor, merge_done=True)
        self.action_space = self._env.action_space

    def observation_space(self, params: object) -> Any:
        spaces = import_module("gymnax.environments.spaces")
        return spaces.Dict({"obs": self._env.observation_space()})

    def dummy_observation(self, num_envs: int, params: object) -> _PobaxObservation:
        return _PobaxObservation(jax.numpy.zeros((1, num_envs, *self._env.observation_shape)))

    def reset(self, keys: jax.Array, params: object) -> tuple[_PobaxObservation, Any]:
        observation, state = jax.vmap(self._env.reset)(keys)
        return _PobaxObservation(observation), state

    def step(self, keys: object, state: Any, action: jax.Array, params: object) -> tuple[Any, ...]:
        observation, state, reward, done, _ = jax.vmap(self._env.step)(None, state, action)
        return _PobaxObservation(observation), state, reward, done, {}


@dataclass
class PobaxPolicy:
    """The greedy policy of pobax's `params`, in NumPy, because a JAX callback must not call JAX."""

    params: Any

    def predict(
        self,
        observation: Array,
        state: Array | None = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, Array]:
        """Return the actions and the next state, with the interface of Stable-Baselines3."""

        def apply_dense(layer: Mapping[str, Array], inputs: Array) -> Array:
            return np.asarray(inputs @ layer["kernel"] + layer.get("bias", 0.0))

        (gru,), actor = self.params["memory"].values(), self.params["actor"]
        inputs = apply_dense(self.params["embedding"]["Dense_0"], observation).clip(0)
        hidden = np.zeros_like(inputs) if state is None else state
        if episode_start is not None:
            hidden = hidden * ~np.asarray(episode_start)[..., None]
        reset_logit = apply_dense(gru["ir"], inputs) + apply_dense(gru["hr"], hidden)
        update_logit = apply_dense(gru["iz"], inputs) + apply_dense(gru["hz"], hidden)
        reset, update = 0.5 + 0.5 * np.tanh([reset_logit / 2, update_logit / 2])
        candidate = np.tanh(apply_dense(gru["in"], inputs) + reset * apply_dense(gru["hn"], hidden))
        hidden = update * hidden + (1 - update) * candidate
        features = apply_dense(actor["Dense_0"], hidden).clip(0)
        return apply_dense(actor["Dense_1"], features).argmax(axis=-1), hidden


class PobaxTrainer:
    """pobax's recurrent PPO, which compiles once for all seeds and learning rates.

    Args:
        settings: Options with the names of bee-gym's trainers. `net_arch` is `[hidden_size]`.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = dict(settings)
        self._ppo = import_peer("pobax.algos.ppo")
        self._run_training: Any = None
        self._monitor: TrainingMonitor

    def train(self, monitor: TrainingMonitor, steps: int, seed: int) -> Any:
        """Train with `seed`, on the first call's environment and `steps`, and return the params."""
        self._monitor = monitor
        key = jax.random.PRNGKey(seed)
        arguments = self.settings["learning_rate"], key
        if self._run_training is None:
            self._run_training = self._compile_training(steps, arguments)
        monitor.count_steps(0)
        try:
            params = jax.block_until_ready(self._run_training(*arguments))
        except jax.errors.JaxRuntimeError:  # JAX wraps the `TargetReached` of a callback.
            if not monitor.has_reached_target:
                raise
            return None
        if monitor.score_range is None:
            monitor.count_steps(steps)
        return params

    def _compile_training(self, steps: int, arguments: Sequence[object]) -> Any:
        settings, env = self.settings, _PobaxEnv(self._monitor)
        config = self._ppo.PPOHyperparams().parse_args([])
        config.total_steps, config.gamma = steps, settings["gamma"]
        config.num_envs, config.num_steps = settings["n_envs"], settings["n_steps"]
        config.update_epochs, config.num_minibatches = settings["n_epochs"], settings["minibatches"]
        config.hidden_size = settings["hidden_size"]
        defaults = config.vf_coeff, config.ld_weight, config.alpha, config.lambda1, config.lambda0

        def run_training(learning_rate: jax.Array, key: jax.Array) -> Any:
            train = self._ppo.make_train(config, key)
            outputs = train(*default_values, learning_rate, key)
            return outputs["runner_state"][0].params["params"]

        default_values = [float(values[0]) for values in defaults]
        state_class = self._make_reporting_state() if self._monitor.score_range else TrainState
        # pobax's API selects only its own environments and networks, and returns no checkpoints.
        with (
            patch.object(self._ppo, "get_env", return_value=(env, env.params)),
            patch.object(self._ppo, "TrainState", state_class),
            patch("pobax.models.discrete.SimpleNN", _Encoder),
        ):
            return jax.jit(run_training).lower(*arguments).compile()

    def _make_reporting_state(self) -> type[TrainState]:
        """Return a `TrainState` class that reports its params after the last epoch of a rollout."""
        gradient_step_count = self.settings["n_epochs"] * self.settings["minibatches"]
        logging.getLogger("jax._src.debugging").disabled = True  # It logs each `TargetReached`.

        def report_params(params: Any) -> None:
            self._monitor.count_steps(self.settings["n_envs"] * self.settings["n_steps"])
            if self._monitor.checkpoint_due:
                self._monitor.checkpoint(PobaxPolicy(jax.tree.map(np.array, params["params"])))

        class ReportingState(TrainState):
            @override
            def apply_gradients(self, **kwargs: Any) -> Any:
                state = super().apply_gradients(**kwargs)
                report = partial(jax.debug.callback, report_params, state.params)
                jax.lax.cond(state.step % gradient_step_count == 0, report, lambda: None)
                return state

        return ReportingState


class MemoraxTrainer:
    """memorax's PPO, whose API needs one whole network for the actor and one for the critic.

    Args:
        settings: Options with the names of bee-gym's trainers.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._memorax = import_peer("memorax")

    def train(self, monitor: TrainingMonitor, steps: int, seed: int) -> Any:
        """Train for `steps` on the environment of `monitor` with `seed`, and return the params."""
        settings, networks = self.settings, self._memorax.networks
        env, env_params = make_jax(monitor, merge_done=True)
        config = self._memorax.PPOConfig(
            name="ppo",
            num_envs=settings["n_envs"],
            num_eval_envs=0,
            num_steps=settings["n_steps"],
            gamma=settings["gamma"],
            gae_lambda=0.95,
            num_minibatches=settings["minibatches"],
            update_epochs=settings["n_epochs"],
            normalize_advantage=True,
            clip_coef=0.2,
            clip_vloss=False,
            ent_coef=0.01,
            vf_coef=0.5,
        )

        def make_network(head: nn.Module) -> Any:
            encoder = networks.FeatureExtractor(networks.MLP(settings["hidden_size"]))
            gru = networks.RNN(cell=nn.GRUCell(settings["hidden_size"]))  # Unrolling is slower.
            layers = networks.SequenceModelWrapper(networks.MLP(tuple(settings["net_arch"])))
            return networks.Network(encoder, networks.Stack((gru, layers)), head)

        actor = make_network(networks.heads.Categorical(env.num_actions))
        critic = make_network(networks.heads.VNetwork())
        adam = optax.adam(settings["learning_rate"])
        optimizer = optax.chain(optax.clip_by_global_norm(0.5), adam)
        agent = self._memorax.PPO(config, env, env_params, actor, critic, optimizer, optimizer)

        def run_training(key: jax.Array) -> Any:
            # Discarding the transitions lets the compiler remove their logs.
            _, state, _ = agent.train(*agent.init(key), steps)
            return state.actor_params, state.critic_params

        key = jax.random.key(seed)
        compiled_training = jax.jit(run_training).lower(key).compile()
        monitor.count_steps(0)
        params = jax.block_until_ready(compiled_training(key))
        monitor.count_steps(steps)
        return params
