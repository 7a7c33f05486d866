"""Proximal policy optimisation (Schulman et al. 2017) for any memory, compiled with its task.

`train` alternates `collect_rollout` and `learn_from_rollout`. The arrays of a rollout are
indexed [step, env]. `MemoryPPO` in jax_trainers.py documents the options.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from bee_gym.envs.jax import EnvState, JaxEnv
from bee_gym.noise import spawn_seeds

from .compilation import compile_function, remove_weak_types, stack_runs
from .layers import PyTree, Tensor
from .network import Network, Normalizer, scale_actions

CLIP_RANGE = 0.2
MAX_GRADIENT_NORM = 0.5
EPSILON = 1e-8


@dataclass(frozen=True)
class RolloutConfig:
    """The compile-time constants of `collect_rollout`.

    Attributes:
        env: The task.
        network: The architecture.
        n_envs: The number of sub-environments.
        n_steps: The steps of each in one rollout.
        finite_horizon: Whether the value after the task's time limit is 0.
        stagger_steps: If not 0, each sub-environment's first episode is truncated at its own
            fraction of this many steps, so that later episodes start out of phase.
    """

    env: JaxEnv
    network: Network
    n_envs: int
    n_steps: int
    finite_horizon: bool
    stagger_steps: int


class Schedule(NamedTuple):
    """The number of updates, and the gradient steps of each."""

    update_count: int
    n_epochs: int
    minibatches: int
    learning_rate: float


class Coefficients(NamedTuple):
    """The constants of the advantages and the loss. They are traced, so they cause no compiling."""

    gamma: float
    gae_lambda: float
    ent_coef: float
    vf_coef: float


class RunningMoments(NamedTuple):
    """The mean and the variance of a quantity over all rollouts so far."""

    mean: Array
    variance: Array

    @property
    def std(self) -> Array:
        """The standard deviation, which is always positive."""
        return (self.variance + EPSILON) ** 0.5

    @property
    def normalizer(self) -> Normalizer:
        """The mean and the standard deviation."""
        return Normalizer(self.mean, self.std)

    def add_rollout(self, values: Array, rollout_count: Array) -> RunningMoments:
        """Return moments that include `values`, given that these cover `rollout_count` rollouts."""
        weight = 1 / (rollout_count + 1)
        delta = values.mean(axis=(0, 1)) - self.mean
        variance = (1 - weight) * self.variance + weight * values.var(axis=(0, 1))
        return RunningMoments(
            self.mean + weight * delta, variance + weight * (1 - weight) * delta**2
        )


class LearnerState(NamedTuple):
    """The network, and what else one update passes to the next."""

    params: PyTree
    optimizer_state: optax.OptState
    observation_moments: RunningMoments
    return_moments: RunningMoments
    update_index: Array


class RolloutState(NamedTuple):
    """The episodes in progress in all sub-environments."""

    env_state: EnvState
    observation: Array
    episode_start: Array
    memory_state: PyTree
    is_first_episode: Array


class Rollout(NamedTuple):
    """The transitions of each sub-environment.

    `value` and `next_value` are the critic's outputs, which are standardised returns. Where
    `is_terminal` is true, the episode ends and nothing is bootstrapped.
    """

    observation: Array
    episode_start: Array
    action: Array
    log_prob: Array
    value: Array
    reward: Array
    done: Array
    is_terminal: Array
    next_value: Array


def train(
    config: RolloutConfig, schedule: Schedule, coefficients: Coefficients, seeds: Sequence[int]
) -> Iterator[LearnerState]:
    """Train one network for each seed, as one vectorised computation.

    Args:
        config: The task, the network and the shape of a rollout.
        schedule: The updates.
        coefficients: The constants of the loss.
        seeds: The training seeds.

    Yields:
        The state after each update. With several seeds, its arrays have a leading axis for them.
    """
    vectorize = len(seeds) > 1
    collect = compile_function(collect_rollout, vectorize=vectorize)
    learn = compile_function(learn_from_rollout, vectorize=vectorize)
    rngs = [np.random.default_rng(spawn_seeds(seed, 1, "updates")) for seed in seeds]
    learner, state = stack_runs([initialize_run(config, seed) for seed in seeds])
    constants = stack_runs([Coefficients(*map(float, coefficients))] * len(seeds))

    for update_index in range(schedule.update_count):
        noise = stack_runs([draw_action_noise(config, rng) for rng in rngs])
        plan = stack_runs(
            [plan_gradient_steps(config, schedule, update_index, rng) for rng in rngs]
        )
        memory_state = state.memory_state
        state, rollout = collect(config, learner, state, noise)
        learner = learn(config.network, learner, memory_state, rollout, constants, *plan)
        learner.update_index.block_until_ready()  # Only completed steps may be counted.
        yield learner


def initialize_run(config: RolloutConfig, seed: int) -> tuple[LearnerState, RolloutState]:
    """Return the states before the first update, for `config` and the training `seed`."""
    params = config.network.init_params(config.env.key(spawn_seeds(seed, 1, "weights")[0]))
    episode_keys = config.env.key(spawn_seeds(seed, config.n_envs, "training"))
    states: tuple[LearnerState, RolloutState] = compile_function(create_states)(
        config, params, episode_keys
    )
    return states


def create_states(
    config: RolloutConfig, params: PyTree, episode_keys: Array
) -> tuple[LearnerState, RolloutState]:
    """Return the states for `config` and initial `params`, and reset to `episode_keys`."""
    size = config.network.observation_size
    # A one-hot observation keeps this variance, which gives it the norm of a standardised one.
    variance = 1 / size if config.env.task.discrete_observation else 1.0
    learner = LearnerState(
        params,
        make_optimizer(params).init(params),
        observation_moments=RunningMoments(jnp.zeros(size), jnp.full(size, variance)),
        return_moments=RunningMoments(jnp.zeros(()), jnp.ones(())),
        update_index=jnp.int32(0),
    )
    observation, env_state = jax.vmap(config.env.reset)(episode_keys)
    init_states = jax.vmap(config.network.memory.init_state, None, axis_size=config.n_envs)
    is_first = jnp.ones(config.n_envs, bool)
    state = RolloutState(env_state, observation, is_first, init_states(params["memory"]), is_first)
    return remove_weak_types((learner, state))


def draw_action_noise(config: RolloutConfig, rng: np.random.Generator) -> Tensor:
    """Draw from `rng` the noise that samples the actions of one rollout of `config`."""
    shape = config.n_steps, config.n_envs
    if config.network.is_continuous:
        return rng.standard_normal((*shape, config.network.action_size), np.float32)
    return rng.random((*shape, 1), np.float32)


def collect_rollout(
    config: RolloutConfig, learner: LearnerState, state: RolloutState, noise: Array
) -> tuple[RolloutState, Rollout]:
    """Take `config.n_steps` steps from `state`, with the policy of `learner` and action `noise`."""
    network, params = config.network, learner.params
    normalizer = learner.observation_moments.normalizer
    step_network = jax.vmap(partial(network.apply_step, params, normalizer))

    def compute_value(memory_state: PyTree, observation: Array) -> Array:
        _, outputs = step_network(memory_state, observation, jnp.zeros(config.n_envs, bool))
        return jnp.asarray(network.apply_heads(params, outputs)[1])

    def take_step(state: RolloutState, step: tuple[Array, Array]) -> tuple[RolloutState, Rollout]:
        noise, is_last_step = step
        network_inputs = state.observation, state.episode_start
        memory_state, outputs = step_network(state.memory_state, *network_inputs)
        actor_outputs, value = network.apply_heads(params, outputs)
        action = sample_actions(network, params, actor_outputs, noise)
        log_prob, _ = evaluate_actions(network, params, actor_outputs, action)

        observation, env_state, reward, terminated, truncated, info = step_envs(
            config, state, action
        )
        done = terminated | truncated

        # The critic values what follows a truncation or the rollout's end, but not a termination.
        is_staggered = state.is_first_episode & bool(config.stagger_steps)
        is_interrupted = truncated & ~terminated & (is_staggered | (not config.finite_horizon))
        next_value = lax.cond(
            is_interrupted.any() | is_last_step,
            lambda: compute_value(memory_state, info["final_observation"]),
            lambda: jnp.zeros(config.n_envs),
        )
        outcome = reward, done, done & ~is_interrupted, next_value
        is_first_episode = state.is_first_episode & ~done
        state = RolloutState(env_state, observation, done, memory_state, is_first_episode)
        return state, Rollout(*network_inputs, action, log_prob, value, *outcome)

    is_last_step = jnp.arange(config.n_steps) == config.n_steps - 1
    state, rollout = lax.scan(take_step, state, (noise, is_last_step))
    continues = ~rollout.done & ~is_last_step[:, None]
    next_value = jnp.where(continues, jnp.roll(rollout.value, -1, axis=0), rollout.next_value)
    return remove_weak_types(state), rollout._replace(next_value=next_value)


def step_envs(config: RolloutConfig, state: RolloutState, action: Array) -> tuple[Any, ...]:
    """Apply `action` in each sub-environment of `state`, under the time limits of `config`."""
    env = config.env
    if config.network.is_continuous:
        action = scale_actions(action, env.numpy_env.action_space)
    time_limits = jnp.full(config.n_envs, env.default_params.time_limit or np.iinfo(np.int32).max)
    if config.stagger_steps:
        first_limits = 1 + np.arange(config.n_envs) * config.stagger_steps // config.n_envs
        time_limits = jnp.where(state.is_first_episode, first_limits, time_limits)

    def step_env(env_state: EnvState, action: Array, time_limit: Array) -> tuple[Any, ...]:
        env_params = env.default_params.replace(max_steps_in_episode=time_limit)
        return env.step(None, env_state, action, env_params)

    return jax.vmap(step_env)(state.env_state, action, time_limits)


def sample_actions(network: Network, params: PyTree, actor_outputs: Array, noise: Array) -> Array:
    """Return the actions that `noise` selects.

    Args:
        network: The network.
        params: Its parameters.
        actor_outputs: The logits of a categorical policy, or the mean of a Gaussian one.
        noise: The result of `draw_action_noise` for one step.
    """
    if network.is_continuous:
        return actor_outputs + jnp.exp(params["log_std"]) * noise
    return (jax.nn.softmax(actor_outputs).cumsum(-1)[:, :-1] <= noise).sum(-1)


def evaluate_actions(
    network: Network, params: PyTree, actor_outputs: Array, action: Array
) -> tuple[Array, Array]:
    """Return the log probability of each action and the policy's entropy, up to constants.

    Args:
        network: The network.
        params: Its parameters.
        actor_outputs: The logits of a categorical policy, or the mean of a Gaussian one.
        action: The actions that were taken.
    """
    if network.is_continuous:
        log_std = params["log_std"]
        z = (action - actor_outputs) * jnp.exp(-log_std)
        return -(0.5 * z**2 + log_std).sum(-1), log_std.sum()
    log_probs = jax.nn.log_softmax(actor_outputs)
    log_prob = (log_probs * jax.nn.one_hot(action, network.action_size)).sum(-1)
    return log_prob, -(jnp.exp(log_probs) * log_probs).sum(-1)


def plan_gradient_steps(
    config: RolloutConfig, schedule: Schedule, update_index: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the sub-environments and the learning rate of each gradient step of one update.

    Args:
        config: Gives the number of sub-environments.
        schedule: The updates. The learning rate decays linearly to 0 over them.
        update_index: The number of earlier updates.
        rng: Shuffles the sub-environments in each epoch.
    """
    step_count = schedule.n_epochs * schedule.minibatches
    env_indices = np.int32([rng.permutation(config.n_envs) for _ in range(schedule.n_epochs)])
    progress = (update_index + np.arange(step_count) / step_count) / schedule.update_count
    return env_indices.reshape(step_count, -1), np.float32(schedule.learning_rate * (1 - progress))


def learn_from_rollout(
    network: Network,
    learner: LearnerState,
    memory_state: PyTree,
    rollout: Rollout,
    coefficients: Coefficients,
    env_indices: Array,
    learning_rates: Array,
) -> LearnerState:
    """Take the gradient steps of one update, and return the next state.

    Args:
        network: The architecture.
        learner: The current state.
        memory_state: The memory's state before the rollout.
        rollout: The data.
        coefficients: The constants of the advantages and the loss.
        env_indices: For each gradient step, the sub-environments whose steps are its minibatch.
        learning_rates: The learning rate of each gradient step.
    """
    returns = compute_discounted_sums(rollout.reward, coefficients.gamma * ~rollout.done)
    return_moments = learner.return_moments.add_rollout(returns, learner.update_index)
    advantage = compute_advantages(rollout, coefficients, return_moments)

    optimizer, moments = make_optimizer(learner.params), learner.observation_moments
    compute_gradient = jax.grad(partial(compute_loss, network, coefficients, moments.normalizer))

    def take_gradient_step(
        carry: tuple[PyTree, optax.OptState], step: tuple[Array, Array]
    ) -> tuple[tuple[PyTree, optax.OptState], None]:
        (params, optimizer_state), (env_indices, learning_rate) = carry, step
        initial_state = jax.tree.map(lambda array: array[env_indices], memory_state)
        minibatch = jax.tree.map(lambda array: array[:, env_indices], (rollout, advantage))
        gradient = compute_gradient(params, initial_state, *minibatch)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, params)
        params = jax.tree.map(lambda param, update: param + learning_rate * update, params, updates)
        return (params, optimizer_state), None

    carry = learner.params, learner.optimizer_state
    carry, _ = lax.scan(take_gradient_step, carry, (env_indices, learning_rates))
    if rollout.observation.dtype.kind == "f":
        moments = moments.add_rollout(rollout.observation, learner.update_index)
    return LearnerState(*carry, moments, return_moments, learner.update_index + 1)


def compute_advantages(
    rollout: Rollout, coefficients: Coefficients, return_moments: RunningMoments
) -> Array:
    """Return generalised advantage estimates (Schulman et al. 2016), in the critic's units.

    Args:
        rollout: The transitions.
        coefficients: Gives γ and λ.
        return_moments: The statistics by which the critic's outputs are standardised.
    """
    gamma, mean, std = coefficients.gamma, return_moments.mean, return_moments.std
    next_return = jnp.where(rollout.is_terminal, 0, mean + std * rollout.next_value)
    td_error = (rollout.reward + gamma * next_return - mean) / std - rollout.value
    return compute_discounted_sums(td_error, gamma * coefficients.gae_lambda * ~rollout.done)


def compute_loss(
    network: Network,
    coefficients: Coefficients,
    normalizer: Normalizer,
    params: PyTree,
    memory_state: PyTree,
    rollout: Rollout,
    advantage: Array,
) -> Array:
    """Return the sum of PPO's clipped loss, the critic's squared error and the entropy term.

    Args:
        network: The network.
        coefficients: Gives the weights of the terms.
        normalizer: The statistics of observations that the rollout was collected with.
        params: The parameters to evaluate.
        memory_state: The memory's state before the rollout.
        rollout: A minibatch.
        advantage: Its advantages.
    """
    actor_outputs, value = network.apply_sequence(
        params, normalizer, memory_state, rollout.observation, rollout.episode_start
    )
    log_prob, entropy = evaluate_actions(network, params, actor_outputs, rollout.action)

    # Actor and critic share the memory, so both losses are scaled by the advantages' deviation.
    advantage_std = advantage.std() + EPSILON
    value_error = (rollout.value + advantage - value) / advantage_std
    advantage = (advantage - advantage.mean()) / advantage_std

    ratio = jnp.exp(log_prob - rollout.log_prob)
    clipped_ratio = ratio.clip(1 - CLIP_RANGE, 1 + CLIP_RANGE)
    surrogate = jnp.minimum(ratio * advantage, clipped_ratio * advantage)
    value_loss = coefficients.vf_coef * value_error**2
    return jnp.mean(-surrogate + value_loss - coefficients.ent_coef * entropy)


def make_optimizer(params: PyTree) -> optax.GradientTransformation:
    """Return Muon for the matrices of `params` and Adam for the rest, at a learning rate of 1."""

    def get_axes(array: Array) -> optax.contrib.MuonDimensionNumbers | None:
        is_matrix = array.ndim == 2 and min(array.shape) > 2
        return optax.contrib.MuonDimensionNumbers() if is_matrix else None

    muon = optax.contrib.muon(
        1.0,
        beta=0.9,
        adam_b2=0.99,
        consistent_rms=0.2,  # This matches Adam's step size, so one learning rate serves both.
        muon_weight_dimension_numbers=jax.tree.map(get_axes, params),
    )
    return optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), muon)


def compute_discounted_sums(terms: Array, discounts: Array) -> Array:
    """Return the array with sums[t] = `terms`[t] + `discounts`[t] · sums[t + 1]."""

    def add_term(next_total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, discount = step
        total = term + discount * next_total
        return total, total

    return lax.scan(add_term, jnp.zeros_like(terms[0]), (terms, discounts), reverse=True)[1]
