import math
import time

import numpy as np
import pytest
lazy import training_monitor
lazy import training_speed

from bee_gym.factory import EnvFactory


def parse_table(text):
    lines = [line for line in text.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def parse_number(cell):
    return float(cell.replace(",", "").removesuffix("%"))


@pytest.fixture
def clock(monkeypatch):
    """A list whose only entry is the value of `time.process_time()`."""
    seconds = [100.0]
    monkeypatch.setattr(time, "process_time", lambda: seconds[0])
    return seconds


@pytest.fixture
def slow_policy(clock):
    """A policy that takes action 0, and advances `clock` by 1000 seconds in each call."""

    class SlowPolicy:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            clock[0] += 1000
            return np.zeros(np.shape(observation)[:-1], int), state

    return SlowPolicy()


def test_monitor_separates_compile_time_from_rate(clock):
    monitor = training_monitor.TrainingMonitor(EnvFactory("ContextSwitch-v0"))
    for seconds in (7.5, 0.5, 0.5):
        clock[0] += seconds
        monitor.count_steps(1000)
    assert not monitor.checkpoint_due
    assert monitor.compute_timing() == (7.0, 2000.0, 3000, None)


def test_monitor_excludes_evaluation_time(clock, slow_policy):
    env = EnvFactory("FlowerRecall-v0", {"flower_count": 2})
    monitor = training_monitor.TrainingMonitor(env, score_range=(1, 2))
    for _ in range(3):
        clock[0] += 0.5
        monitor.count_steps(1000)
        monitor.checkpoint(slow_policy)
    timing = monitor.compute_timing()
    assert clock[0] > 1000
    assert timing.steps_per_second == 2000
    assert timing.score == pytest.approx(0, abs=0.06)


def test_monitor_stops_training_at_target_score(slow_policy):
    env = EnvFactory("FlowerRecall-v0", {"flower_count": 2})
    monitor = training_monitor.TrainingMonitor(env, score_range=(0, 1))  # Chance earns 1.
    monitor.count_steps(0)
    monitor.count_steps(1000)
    with pytest.raises(training_monitor.TargetReached):
        monitor.checkpoint(slow_policy)


def test_monitor_measures_rate_after_target_at_first_report(clock, slow_policy):
    env = EnvFactory("FlowerRecall-v0", {"flower_count": 2})
    monitor = training_monitor.TrainingMonitor(env, score_range=(0, 1))
    clock[0] += 7.5
    monitor.count_steps(1000)
    monitor.checkpoint(slow_policy)
    clock[0] += 0.5
    with pytest.raises(training_monitor.TargetReached):
        monitor.count_steps(1000)
    assert monitor.compute_timing()[:3] == (7.0, 2000.0, 1000)


def test_count_flops_per_step_counts_matrices_in_every_pass():
    shapes = [(8, 4), (8, 1), (8,)]
    assert training_speed.count_parameters(shapes) == 48
    assert training_speed.count_flops_per_step(shapes, epoch_count=4) == 2 * 32 * (1 + 3 * 4)


@pytest.mark.parametrize(
    ("scores", "expected_seconds"),
    [((0.95, 0.9, 0.5), 2.0), ((0.5, 0.95, 0.95), 3.0), ((0.95, 0.89, None), math.inf)],
)
def test_compute_median_seconds_counts_missed_target_as_infinite(scores, expected_seconds):
    timings = [
        training_monitor.Timing(9.0, 1000.0, 1000 * (index + 1), score)
        for index, score in enumerate(scores)
    ]
    assert training_speed.compute_median_seconds(timings) == expected_seconds


def test_main_rejects_zero_rounds(capsys):
    with pytest.raises(SystemExit):
        training_speed.main(["--rounds", "0"])
    assert "--rounds must be at least 1, got 0" in capsys.readouterr().err


def test_throughput_table_compares_trainers(capsys, monkeypatch):
    pytest.importorskip("sb3_contrib")
    pytest.importorskip("flax")
    monkeypatch.setitem(training_speed.ROLLOUT_COUNTS, "bee-gym", 4)
    monkeypatch.setitem(training_speed.ROLLOUT_COUNTS, "sb3-patched", 2)
    trainers = ["bee-gym", "sb3-patched"]
    training_speed.main(["throughput", "--trainers", *trainers, "--units", "8", "--rounds", "1"])
    rows = parse_table(capsys.readouterr().out)
    assert [row["trainer"] for row in rows] == trainers
    jax_rate, torch_rate = (parse_number(row["steps a CPU-second"]) for row in rows)
    assert jax_rate > torch_rate
    assert parse_number(rows[1]["ratio"]) == pytest.approx(jax_rate / torch_rate, rel=0.01)
    # The encoder, the LSTM, the hidden layer of each head, and the two output layers
    assert parse_number(rows[1]["parameters"]) == 16 + 576 + 2 * 72 + 18 + 9
