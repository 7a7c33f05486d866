import hashlib
import json

import gymnasium as gym
import pytest

import bee_gym
from bee_gym.benchmarking import Ladder, Rung
from bee_gym.benchmarking.protocol import BenchmarkProtocol, load_protocols, make_protocol
from bee_gym.ceilings.scale import BENCHMARK_VERSIONS, load_scale, read_version_file
from bee_gym.registry import LADDERS


class LadderNameTrainer:
    def train(self, env_factory, steps, seed):
        assert env_factory.ladder == "silence"
        env = env_factory()
        env.reset()
        env.step(0)
        return lambda observation: 0


def test_protocol_gives_each_rung_distinct_seed():
    evaluations = BenchmarkProtocol().make_rung_evaluations(LADDERS.values())
    assert len({evaluation.seed for evaluation in evaluations.values()}) == 32


@pytest.mark.parametrize("ladder", LADDERS)
def test_rung_ids_are_registered_but_unlisted(ladder):
    for env_id in LADDERS[ladder].ids:
        env = gym.make(env_id)
        assert env.reset(seed=0)[0] in env.observation_space
        assert env_id not in bee_gym.env_ids()


@pytest.mark.parametrize("version", BENCHMARK_VERSIONS)
def test_version_file_lists_registered_rungs(version):
    protocol = BenchmarkProtocol(version=version)
    assert protocol.rung_ids == [env_id for ladder in protocol.ladders for env_id in ladder.ids]
    assert set(load_scale(version)) == set(protocol.rung_ids)


def test_version_1_keeps_its_rungs_protocol_and_scale():
    ladders = BenchmarkProtocol(version=1).ladders
    rungs = [
        (rung.task, rung.options, rung.episodes) for ladder in ladders for rung in ladder.rungs
    ]
    protocols = [
        {name: value for name, value in protocol.options.items() if name != "version"}
        for protocol in load_protocols(1).values()
    ]
    definition = json.dumps([rungs, protocols, read_version_file(1)["scale"]], sort_keys=True)
    assert hashlib.sha256(definition.encode()).hexdigest()[:12] == "092be534e2dc"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "full"),
        ({"training_seeds": 10}, "full"),
        ({"training_seeds": 4}, "custom"),
        ({"training_seeds": 3, "version": 1}, "full"),
        ({"quick": True, "training_seeds": 10}, "quick"),
        ({"quick": True, "training_seeds": 2}, "custom"),
        ({"steps": 200_000}, "custom"),
        ({"seed": 1}, "custom"),
    ],
)
def test_protocol_name_requires_minimum_seed_count(options, expected):
    assert make_protocol(**options).name == expected


def test_quick_protocol_has_fewer_checkpoints(custom_ladder):
    ladder = Ladder("silence", "", "", custom_ladder.rungs[:1])
    result = bee_gym.benchmark("tabular-q", ladder, quick=True, steps=6000, training_seeds=1)
    (curve,) = result.results["tabular-q"]["BeeSilence1-v0"].curves
    assert len(curve) == 4


def test_version_1_rejects_later_ladder():
    with pytest.raises(ValueError, match=r"each item of ladders must be .*foraging.*capacity"):
        bee_gym.benchmark("random", "capacity", version=1)


def test_protocol_rejects_unknown_version():
    with pytest.raises(ValueError, match=r"version must be .*got 3"):
        bee_gym.benchmark("random", version=3)


def test_compare_uses_current_scale_for_rung_id():
    comparison = bee_gym.compare("random", "BeeIntegration4-v0", episodes=2)
    assert comparison.table.ceiling[0] == load_scale()["BeeIntegration4-v0"].observer.value


def test_compare_computes_references_for_rung_id_with_options():
    comparison = bee_gym.compare("random", "BeeCredit1-v0(trip_steps=10)", episodes=2)
    assert comparison.table.ceiling[0] == 10


def test_custom_ladder_follows_builtin_ladders(custom_ladder):
    result = bee_gym.benchmark("matcher", [custom_ladder, "memory"], episodes=10)
    assert result.custom_ladders == ["silence"]
    assert [ladder.name for ladder in result.ladders] == ["memory", "silence"]
    assert result.results["matcher"]["BeeSilence2-v0"].by_seed == [1]
    assert "custom" in result.to_latex()


def test_custom_ladder_reaches_trainer_in_worker(custom_ladder):
    ladder = Ladder("silence", "", "", custom_ladder.rungs[:1])
    result = bee_gym.benchmark({"a": LadderNameTrainer()}, ladder, training_seeds=1, episodes=2)
    assert result.results["a"]["BeeSilence1-v0"].step_source == "counted"


@pytest.mark.parametrize(
    ("make_ladder", "message"),
    [
        (lambda rungs: Ladder("memory", "", "", rungs), "name of a built-in ladder"),
        (lambda rungs: Ladder("overall", "", "", rungs), "name of a Ladder must be"),
        (lambda rungs: Ladder("My ladder", "", "", rungs), "name of a Ladder must be"),
        (lambda rungs: Ladder("empty", "", "", []), "rungs must be"),
        (lambda rungs: Ladder("short", "", "", rungs[:1], True), "at least 2 rungs"),
        (lambda rungs: Rung("a", "YMaze-v0"), "task of a Rung must be"),
        (lambda rungs: Rung("a", "bee_gym.tasks:YMaze", episodes=1), "episodes must be"),
    ],
)
def test_benchmark_rejects_invalid_custom_ladder(custom_ladder, make_ladder, message):
    with pytest.raises(ValueError, match=message):
        bee_gym.benchmark("random", make_ladder(custom_ladder.rungs))


def test_benchmark_rejects_custom_rung_whose_ceiling_is_chance(custom_ladder):
    options = {"max_episode_steps": 1}
    ladder = Ladder("silence", "", "", [Rung("1", "bee_gym.tasks:ManyFlowers", options)])
    with pytest.raises(ValueError, match="BeeSilence1-v0 cannot be scored"):
        bee_gym.benchmark("random", ladder)
