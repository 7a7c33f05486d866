"""A trained GRU runs in NumPy, so these tests do not need JAX."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import flatdim
from numpy.testing import assert_allclose, assert_array_equal

import bee_gym
from bee_agents.baselines import load
from bee_agents.baselines.gru_policy import GruPolicy

ENV_ID = "RandomFlowers-v0"
HIDDEN_SIZE = 6


def make_random_policy(env_id=ENV_ID, greedy=False):
    env, rng = gymnasium.make(env_id), np.random.default_rng(0)
    input_size, action_count = flatdim(env.observation_space), flatdim(env.action_space)
    shapes = {
        "gru.input": (3 * HIDDEN_SIZE, input_size),
        "gru.hidden": (3 * HIDDEN_SIZE, HIDDEN_SIZE),
        "actor.0": (5, HIDDEN_SIZE),
        "actor.1": (action_count, 5),
    }
    weights = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    weights |= {f"{name}.bias": np.zeros((shape[0], 1)) for name, shape in shapes.items()}
    mean, std = rng.uniform(0.2, 0.5, (2, input_size, 1))
    return GruPolicy(weights, mean, std, greedy, env.observation_space, env.action_space, rng)


def make_biased_policy(greedy):
    """Return a policy that gives action 1 a probability of 0.8 for every observation."""
    policy = make_random_policy(greedy=greedy)
    policy.weights["actor.1"][:] = 0
    policy.weights["actor.1.bias"][:, 0] = np.log([0.2, 0.8])
    return policy


def test_predict_matches_pytorch_gru():
    torch = pytest.importorskip("torch")
    policy, rng = make_random_policy(), np.random.default_rng(0)
    cell = torch.nn.GRUCell(len(policy.mean), HIDDEN_SIZE).double()
    for layer, torch_layer in (("gru.input", "ih"), ("gru.hidden", "hh")):
        for suffix, torch_prefix in (("", "weight"), (".bias", "bias")):
            parameter = getattr(cell, f"{torch_prefix}_{torch_layer}").detach().numpy()
            reset_gate, update_gate, candidate = parameter.reshape(3, HIDDEN_SIZE, -1)
            # PyTorch's update gate weights the previous state instead of the candidate.
            policy.weights[layer + suffix] = np.concatenate([-update_gate, reset_gate, candidate])
    observations, hidden = rng.random((5, len(policy.mean))), rng.normal(size=(5, HIDDEN_SIZE))
    inputs = (observations - policy.mean.T) / policy.std.T
    expected = cell(torch.tensor(inputs), torch.tensor(hidden)).detach().numpy()
    assert_allclose(policy.predict(observations, hidden)[1], expected)


def test_run_actions_are_independent_of_batch_size():
    policy = make_random_policy()
    small, large = (bee_gym.run(policy, ENV_ID, episodes=count) for count in (3, 200))
    assert_array_equal(small.actions, large.actions[:3])


def test_run_records_hidden_state():
    result = bee_gym.run(make_random_policy(), ENV_ID, episodes=200)
    assert result.trace["hidden"].shape == (200, 100, HIDDEN_SIZE)


def test_run_samples_from_softmax_unless_greedy_or_deterministic():
    policy = make_biased_policy(greedy=False)
    assert bee_gym.run(policy, ENV_ID, episodes=200).actions.mean() == pytest.approx(0.8, abs=0.01)
    assert bee_gym.run(policy, ENV_ID, deterministic=True).actions.all()
    policy.greedy = True
    assert bee_gym.run(policy, ENV_ID).actions.all()


@pytest.mark.parametrize("greedy", [False, True])
def test_predict_follows_deterministic_for_either_stored_mode(greedy):
    policy = make_biased_policy(greedy)
    observations = np.zeros((20_000, *policy.observation_space.shape))
    sampled_actions, _ = policy.predict(observations, deterministic=False)
    assert sampled_actions.mean() == pytest.approx(0.8, abs=0.01)
    assert policy.predict(observations, deterministic=True)[0].all()


@pytest.mark.parametrize("env_id", [ENV_ID, "Garden-v0"])
def test_predict_in_gymnasium_loop_matches_run(env_id):
    policy = make_random_policy(env_id, greedy=True)
    result, env = bee_gym.run(policy, env_id, episodes=1), gymnasium.make(env_id)
    observation, state = env.reset(seed=int(result.seeds[0]))[0], None
    for expected in result.actions[0]:
        action, state = policy.predict(observation, state, deterministic=True)
        assert action == expected
        observation, *_ = env.step(action)


def test_predict_resets_state_only_where_episode_starts():
    policy = make_random_policy()
    observations = np.ones((2, *policy.observation_space.shape))
    _, state = policy.predict(observations)
    _, next_state = policy.predict(observations, state, episode_start=np.array([True, False]))
    assert state.shape == (2, HIDDEN_SIZE)
    assert_array_equal(next_state[0], state[0])
    assert not np.allclose(next_state[1], state[1])


@pytest.fixture(params=[(ENV_ID, False), ("Garden-v0", True)], ids=["box", "discrete"])
def saved_policy(request, tmp_path):
    """A policy, the path of its file and its environment's id."""
    env_id, greedy = request.param
    policy, path = make_random_policy(env_id, greedy), tmp_path / "copy (1).npz"
    policy.save(path.with_suffix(""))
    return policy, path, env_id


def test_save_writes_no_pickle(saved_policy):
    _, path, _ = saved_policy
    with np.load(path, allow_pickle=False) as arrays:
        assert not any(array.dtype.hasobject for array in arrays.values())


def test_load_restores_observation_space(saved_policy):
    policy, path, _ = saved_policy
    assert load(path).observation_space == policy.observation_space


def test_run_of_path_matches_original_policy(saved_policy):
    policy, path, env_id = saved_policy
    expected, actual = (bee_gym.run(agent, env_id, episodes=20) for agent in (policy, str(path)))
    assert_array_equal(actual.actions, expected.actions)


@pytest.fixture
def policy_path(tmp_path):
    make_random_policy().save(tmp_path / "policy")
    return tmp_path / "policy.npz"


def test_loaded_policy_runs_on_another_id_of_its_task(policy_path):
    assert bee_gym.run(load(policy_path), "TwoFlowerBandit-v0", episodes=1).lengths[0] == 200


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("ContextSwitch-v0", "built for observations of shape"),
        ("YMaze-v0", "trained on TwoFlowerBandit"),
    ],
)
def test_loaded_policy_rejects_another_task(policy_path, env_id, message):
    with pytest.raises(ValueError, match=message):
        bee_gym.run(load(policy_path), env_id)


def test_load_rejects_other_npz_files(policy_path, tmp_path):
    (tmp_path / "truncated.npz").write_bytes(policy_path.read_bytes()[:-100])
    np.savez(tmp_path / "data", x=[1, 2])
    np.savez(tmp_path / "pickled", x=np.array([{}]))
    for name in ("truncated", "data", "pickled"):
        with pytest.raises(ValueError, match=rf"{name}\.npz is not a policy that memory-ppo or"):
            load(tmp_path / f"{name}.npz")


def test_load_rejects_vec_normalize_for_npz(policy_path):
    with pytest.raises(ValueError, match="its own statistics"):
        load(policy_path, vec_normalize=False)


def test_load_rejects_another_memory(policy_path):
    with pytest.raises(ValueError, match="trained with memory=gru, got memory='lstm'"):
        load(policy_path, memory="lstm")


def test_run_of_saved_policy_needs_no_jax(policy_path):
    expected = bee_gym.run(str(policy_path), ENV_ID, episodes=2).returns.tolist()
    code = f"""if True:
        import sys, bee_gym
        sys.modules["jax"] = None
        print(bee_gym.run({str(policy_path)!r}, {ENV_ID!r}, episodes=2).returns.tolist())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{expected}\n"
