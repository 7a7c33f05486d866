"""Running and saving the policies of `memory-ppo`, with untrained networks."""

import json
import sys

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bee_gym
from bee_agents.baselines import MemoryPolicy, load
from bee_agents.baselines.memories import BUILTIN_MEMORIES, make_builtin_memory
from bee_agents.baselines.memory_protocol import MemorySizes, make_custom_memory
from bee_agents.baselines.network import Network, Normalizer

jax = pytest.importorskip("jax")

ENV_ID = "YMaze-v0"


class Trace:
    def __init__(self, hidden_size, decay=0.5):
        self.hidden_size, self.decay = hidden_size, decay

    def init_params(self, key, input_size):
        return [jax.random.normal(key, (input_size, self.hidden_size))]

    def init_state(self, params):
        return jax.numpy.zeros(self.hidden_size)

    def apply_step(self, params, state, inputs):
        state = self.decay * state + inputs @ params[0]
        return state, state


class NegatedTrace(Trace):
    def apply_step(self, params, state, inputs):
        return super().apply_step(params, state, -inputs)


class KeyedTrace(Trace):
    def init_state(self, params):
        return super().init_state(params), jax.random.key(0)

    def apply_step(self, params, state, inputs):
        trace, outputs = super().apply_step(params, state[0], inputs)
        return (trace, jax.random.fold_in(state[1], 1)), outputs


def make_policy(memory="lstm", env_id=ENV_ID):
    env = gymnasium.make(env_id)
    spaces = env.observation_space, env.action_space
    is_builtin = isinstance(memory, str)
    memory = (
        make_builtin_memory(memory, 6, 3)
        if is_builtin
        else make_custom_memory(memory, MemorySizes(6, 6))
    )
    network = Network.from_spaces(memory, [6], [5], *spaces)
    params = network.init_params(jax.random.key(0))
    params["actor"][-1]["kernel"] *= 300  # This makes the actions depend on the observations.
    normalizer = Normalizer(*np.full((2, network.observation_size), 0.3, np.float32))
    return MemoryPolicy(network, params, normalizer, False, *spaces)


def assert_same_episodes(actual_agent, expected_agent, env_id=ENV_ID):
    actual, expected = (
        bee_gym.run(agent, env_id, episodes=9) for agent in (actual_agent, expected_agent)
    )
    assert_array_equal(actual.actions, expected.actions)
    assert_array_equal(actual.trace["hidden"], expected.trace["hidden"])


@pytest.mark.parametrize("name", BUILTIN_MEMORIES)
def test_saved_policy_names_and_restores_its_memory(name, tmp_path):
    policy, path = make_policy(name), tmp_path / "policy.npz"
    policy.save(path)
    with np.load(path, allow_pickle=False) as arrays:
        assert json.loads(str(dict(arrays)["network"]))["memory"] == name
    assert load(path).network == policy.network
    assert_same_episodes(str(path), policy)


def test_saved_policy_restores_discrete_observations(tmp_path):
    policy = make_policy(env_id="Garden-v0")
    policy.save(tmp_path / "policy")
    assert_same_episodes(str(tmp_path / "policy.npz"), policy, "Garden-v0")


def test_load_rejects_another_memory_for_builtin(tmp_path):
    make_policy("mingru").save(tmp_path / "policy")
    for memory in ("gru", Trace):
        with pytest.raises(ValueError, match="trained with memory=mingru, got memory="):
            load(tmp_path / "policy.npz", memory=memory)


@pytest.fixture
def custom_path(tmp_path):
    make_policy(Trace).save(tmp_path / "policy")
    return tmp_path / "policy.npz"


def test_load_finds_imported_class_of_custom_memory(custom_path):
    assert_same_episodes(load(custom_path), make_policy(Trace))


def test_load_does_not_import_custom_memory(custom_path, monkeypatch):
    monkeypatch.delitem(sys.modules, __name__)
    with pytest.raises(ValueError, match=r"memory=\S+:Trace, .* load\(path, memory=Trace\)"):
        load(custom_path)
    assert isinstance(load(custom_path, memory=Trace).network.memory.memory, Trace)


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        ("gru", "trained with memory=.*Trace"),
        (Trace(4), r"params/actor/0/kernel is float32\[6, 5\] in the file, got float32\[4, 5\]"),
        (Trace(6, decay=0.6), "the file has the attributes .* 0.5.* got .* 0.6"),
        (NegatedTrace, "apply_step gives other outputs"),
        (KeyedTrace, r"the state \[float32\[6\]\], got .* key"),
    ],
)
def test_load_rejects_another_memory_for_custom(custom_path, memory, message):
    with pytest.raises(ValueError, match=message):
        load(custom_path, memory=memory)


def test_run_accepts_a_key_in_the_state():
    assert_same_episodes(make_policy(KeyedTrace), make_policy(Trace))


def test_run_is_independent_of_batch_size():
    policy = make_policy()
    few, many = (bee_gym.run(policy, ENV_ID, episodes=count) for count in (3, 600))
    assert_array_equal(few.actions, many.actions[:3])
    assert_allclose(few.trace["hidden"], many.trace["hidden"][:3], atol=1e-6)


def test_predict_keeps_the_state_of_each_chunk():
    policy = make_policy()
    observations = np.random.default_rng(0).random((2, 600, policy.network.observation_size))

    def compute_final_logits(sequence):
        return policy.predict_logits(sequence[1], policy.predict_logits(sequence[0])[1])[0]

    expected = compute_final_logits(observations[:, -3:])
    assert_allclose(compute_final_logits(observations)[-3:], expected, atol=1e-5)


def test_predict_in_gymnasium_loop_matches_run():
    policy, env = make_policy(), gymnasium.make(ENV_ID)
    result = bee_gym.run(policy, ENV_ID, episodes=1, deterministic=True)
    observation, state = env.reset(seed=int(result.seeds[0]))[0], None
    for expected in result.actions[0]:
        action, state = policy.predict(observation, state, deterministic=True)
        assert action == expected
        observation, *_ = env.step(action)


def test_predict_matches_the_network_in_training():
    policy = make_policy("attention")
    network, rng = policy.network, np.random.default_rng(0)
    observations = rng.random((8, 2, network.observation_size), np.float32)
    starts, state, actual = np.arange(8)[:, None] % [5, 8] == 0, None, []
    for observation, episode_start in zip(observations, starts, strict=True):
        logits, state = policy.predict_logits(observation, state, episode_start)
        actual.append(logits)
    states = jax.vmap(network.memory.init_state, None, axis_size=2)(policy.params["memory"])
    expected, _ = jax.jit(network.apply_sequence)(
        policy.params, policy.normalizer, states, observations, starts
    )
    assert_allclose(actual, expected, atol=1e-4)


def test_predict_rejects_wrong_shapes():
    policy = make_policy()
    size = policy.network.observation_size
    _, state = policy.predict(np.zeros((2, size)))
    with pytest.raises(ValueError, match="state is that of 2 environments, got 3"):
        policy.predict(np.zeros((3, size)), state)
    with pytest.raises(ValueError, match=rf"observation must have the shape \({size},\)"):
        policy.predict(np.zeros(size + 1))
