"""Benchmark results that are made without training."""

from types import SimpleNamespace

import numpy as np

from bee_gym.benchmarking import Benchmark
from bee_gym.benchmarking.protocol import load_protocols
from bee_gym.benchmarking.results import STORED_SUFFIX, RungResult
from bee_gym.ceilings.scale import load_scale
from bee_gym.stats import ReturnStatistics

PROTOCOL = load_protocols()["full"]
LADDERS = {ladder.name: ladder for ladder in PROTOCOL.ladders}
MEMORIES = "none", "gru", "lstm", "mingru", "lru", "attention"


def make_rung(seed_scores, *, is_trained=True, episode_stderr=0.005, **fields):
    count, mean = len(seed_scores), float(np.mean(seed_scores))
    training_variance = float(np.var(seed_scores, ddof=1)) / count if count > 1 else 0.0
    statistics = ReturnStatistics(mean, count, training_variance, 1000, episode_stderr**2)
    scores = [float(score) for score in seed_scores]
    curves = [[(0, 0.0), (300_000, 0.7 * score), (1_000_000, score)] for score in scores]
    defaults = {
        "training_seeds": list(range(count)) if is_trained else [None],
        "mean_returns": [10 * score for score in scores],
        "steps": [PROTOCOL.steps * is_trained] * count,
        "step_source": "counted",
        "curves": curves if is_trained else [],
        "reads_rewards": False,
        "transfer": statistics,
        "transfer_by_seed": scores,
    }
    return RungResult(score=statistics, by_seed=scores, **defaults | fields)


def make_ladder_rungs(name, seed_scores, **fields):
    """Return the same result on every rung of the ladder `name`."""
    return {env_id: make_rung(seed_scores, **fields) for env_id in LADDERS[name].ids}


def make_benchmark(results, ladders=None, reasons=None, protocol=PROTOCOL):
    """Return a `Benchmark`. `reasons` explains the missing rungs of each agent."""
    ladders = [LADDERS[name] if isinstance(name, str) else name for name in ladders or LADDERS]
    env_ids = [env_id for ladder in ladders for env_id in ladder.ids]
    missing = {
        agent: {
            env_id: (reasons or {}).get(agent, "not published yet")
            for env_id in env_ids
            if env_id not in rungs
        }
        for agent, rungs in results.items()
    }
    scale = {env_id: load_scale().get(env_id, load_scale()["BeeMemory1-v0"]) for env_id in env_ids}
    stored_agents = [agent for agent in results if agent.endswith(STORED_SUFFIX)]
    comparison = SimpleNamespace(notes=[], rows=[], record={"versions": {}})
    return Benchmark(protocol, ladders, results, stored_agents, missing, scale, comparison)


def sample_full_results(seed=0):
    """Return one measured agent and twelve baselines on every rung. Memory is all-or-nothing."""
    rng = np.random.default_rng(seed)
    seed_counts = {"mine": 5, "ppo": 5, "ppo-stack": 5, "recurrent-ppo": 5}
    seed_counts |= {f"memory-ppo(memory={memory})": 10 for memory in MEMORIES}
    results = {}
    for agent, seed_count in seed_counts.items():
        rungs = results[agent if agent == "mine" else agent + STORED_SUFFIX] = {}
        for name, ladder in LADDERS.items():
            skill = rng.uniform(0.3, 1.5) * (agent not in ("ppo", "memory-ppo(memory=none)"))
            for index, env_id in enumerate(ladder.ids):
                mean = np.clip(skill - 0.22 * index, 0, 0.96)
                if name == "memory":
                    scores = rng.random(seed_count) < mean
                else:
                    scores = np.minimum(rng.normal(mean, 0.02 + 0.06 * mean, seed_count), 1)
                rungs[env_id] = make_rung(scores)
    for agent, score in {"random": 0, "best bee": 1, "heuristic": 0.8}.items():
        results[agent + STORED_SUFFIX] = {
            env_id: make_rung([score], is_trained=False) for env_id in PROTOCOL.rung_ids
        }
    return results
