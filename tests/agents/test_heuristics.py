import itertools

import numpy as np
import pytest
from capacity_policies import combine_indices_and_sums

import bee_gym
from bee_agents import DeadReckoning, HillClimber, MovingAverage, RecallSketch, RewardCounter
from bee_agents.heuristics import compute_group_sizes
from bee_gym.evaluation.loading import load_agent

TOP_CAPACITY_ID = "BeeCapacity4-v0"


def collect_actions(agent, observations):
    agent.reset(seed=0)
    return [agent.act(np.array(observation, np.float32)) for observation in observations]


def estimate_top_capacity_score(agent):
    """Return the score, whose standard error is about 0.0015."""
    return bee_gym.run(agent, TOP_CAPACITY_ID, episodes=2000, record=False).returns.mean() / 32 - 1


@pytest.mark.parametrize("subtract_mean", [False, True])
def test_moving_average_matches_convolution(subtract_mean):
    result = bee_gym.run(MovingAverage(0.25, subtract_mean), "ContextSwitch-v0", episodes=1)
    colours = result.observations[0, :, 0].astype(float)
    steps = np.arange(len(colours))
    signal = colours - subtract_mean * colours.cumsum() / (steps + 1)
    expected = np.convolve(signal, 0.25 * 0.75**steps)[: len(steps)]
    assert result.trace["average"][0] == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(result.actions[0], expected < 0)


@pytest.mark.parametrize(("switch_prob", "expected"), [(0.01, 0.06), (0.5, 1), (0, 1e-6)])
def test_moving_average_derives_rate_from_switch_prob(switch_prob, expected):
    agent = MovingAverage().for_env("ContextSwitch-v0", {"switch_prob": switch_prob})
    assert agent.rate == pytest.approx(expected)


def test_moving_average_with_explicit_rate_accepts_sampled_period():
    agent = MovingAverage(0.5).for_env("ContextSwitch-v0", {"period": "choice(5, 10)"})
    assert agent.rate == 0.5


def test_reward_counter_selects_next_arm_when_counter_is_negative():
    agent = RewardCounter(penalty=2).for_env("ManyFlowers-v0", {"flowers": 3, "amounts": (5, 7)})
    rewards = 0, 7, 7, 5, 5, 5, 7, 5  # The first is that of the reset.
    actions = collect_actions(agent, [(0, 0, 0, reward) for reward in rewards])
    assert actions == [0, 0, 0, 0, 1, 2, 2, 0]


def test_hill_climber_restarts_only_below_target_value():
    agent = HillClimber(climb_steps=3, restart_steps=3).for_env("PeaksForage-v0")
    low_colours, high_colours = np.linspace(2, 1, 9), np.linspace(7, 6, 9)
    low_actions, high_actions = (
        collect_actions(agent, [(colour, 0, 1) for colour in colours])
        for colours in (low_colours, high_colours)
    )
    assert low_actions == [0, 1, 1, 0, 0, 1, 1, 1, 1]
    assert high_actions == [0, *[1] * 8]


@pytest.mark.parametrize(("context", "expected_sign"), [("forest", 1), ("field", -1)])
def test_hill_climber_infers_which_colours_pay(context, expected_sign):
    result = bee_gym.run(
        HillClimber(), "PeaksForage-v0", episodes=10, env_kwargs={"context": context}
    )
    assert (np.sign(result.trace["weight"][:, -1]) == expected_sign).all()


def test_hill_climber_keeps_mixed_tuning():
    result = bee_gym.run(
        HillClimber(), "ForestField-v0", episodes=2, env_kwargs={"max_episode_steps": 100}
    )
    assert set(result.actions.ravel()) == {2, 3}


def test_compute_group_sizes_partitions_into_similar_odd_sizes():
    for flower_count, group_count in itertools.product(range(1, 30), range(1, 12)):
        *odd_sizes, _ = sizes = compute_group_sizes(flower_count, group_count)
        assert (sum(sizes), len(sizes)) == (flower_count, min(flower_count, group_count))
        assert all(size % 2 for size in odd_sizes)
        assert max(sizes) - min(sizes) <= 2


def test_recall_sketch_matches_array_implementation():
    result = bee_gym.run(RecallSketch(), TOP_CAPACITY_ID, episodes=100)
    flowers, nectar = result.observations[..., :64], result.observations[..., 64:65]
    evidence = combine_indices_and_sums(6, 30, (flowers * nectar).sum(axis=1), 8)
    expected = np.take_along_axis(evidence > 0, flowers[:, 64:].argmax(axis=2), axis=1)
    assert np.array_equal(result.actions[:, 64:], expected)


@pytest.mark.parametrize(("index_count", "sum_count"), [(8, 0), (0, 15), (100, 100)])
def test_recall_sketch_is_optimal_with_enough_state(index_count, sum_count):
    result = bee_gym.run(RecallSketch(index_count, sum_count), "FlowerRecall-v0", episodes=200)
    assert (result.returns == 16).all()


@pytest.mark.parametrize(("index_count", "sum_count"), [(5, 2), (7, 0), (0, 7)])
def test_recall_sketch_with_seven_numbers_scores_below_0_3(index_count, sum_count):
    assert 0.2 < estimate_top_capacity_score(RecallSketch(index_count, sum_count)) < 0.3


def test_recall_sketch_with_eight_numbers_scores_0_32():
    assert estimate_top_capacity_score(RecallSketch()) == pytest.approx(0.319, abs=0.006)


def test_dead_reckoning_reaches_hive_without_odometry_noise():
    options = {"odometry_std": 0, "return_steps": 60}
    task = bee_gym.tasks.Homing(**options)
    agent = DeadReckoning(gain=task.position_scale / task.max_speed)
    infos = bee_gym.run(agent, "Homing-v0", episodes=20, env_kwargs=options).infos
    distances = np.hypot(infos["x"], infos["y"])
    assert distances[:, 32].mean() > 0.5
    assert distances[:, -1].max() < 1e-4


@pytest.mark.parametrize(
    ("spec", "env_id", "options", "message"),
    [
        ("moving-average", "ContextSwitch-v0", {"detector": {}}, "subtract_mean must be True"),
        ("moving-average", "ContextSwitch-v0", {"period": "choice(9, 20)"}, "pass rate="),
        ("reward-counter(arm_count=3)", "ManyFlowers-v0", {}, "arm_count must be None or .* 10"),
        ("hill-climber(selects_tuning=True)", "PeaksForage-v0", {}, "must be None or False"),
        ("hill-climber(signal_range=(1, 1))", "PeaksForage-v0", {}, "with low < high"),
        ("recall-sketch(flower_count=8)", "FlowerRecall-v0", {}, "flower_count must be .* 16"),
    ],
)
def test_heuristic_rejects_incompatible_options(spec, env_id, options, message):
    with pytest.raises(ValueError, match=message):
        load_agent(spec).for_env(env_id, options)
