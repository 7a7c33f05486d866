"""The tables of docs/ladders.md agree with the registry, the scale and the heuristics."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import bee_gym
from bee_gym.ceilings.scale import load_scale
from bee_gym.evaluation.loading import load_agent
from bee_gym.factory import EnvFactory
from bee_gym.registry import LADDERS

PAGE_PATH = Path(__file__).parents[2] / "docs" / "ladders.md"
SCALE = load_scale(2)
LADDER_NAMES = [name for name, ladder in LADDERS.items() if ladder.ids[0] in SCALE]


@pytest.fixture(scope="module")
def page():
    return PAGE_PATH.read_text(encoding="utf-8")


def find_row(page, first_cell):
    (cells,) = re.findall(rf"^\| {re.escape(first_cell)} \| (.+) \|$", page, re.MULTILINE)
    return cells.split(" | ")


def format_space(space):
    return f"`{space}`" if isinstance(space, Discrete) else f"`Box({space.shape[0]})`"


def format_reference(reference):
    if reference.stderr:
        return f"{reference.value:,.2f} ± {reference.stderr:.2f}"
    return f"{reference.value:,.4g}" if reference.value % 1 else f"{reference.value:,.0f}"


def format_rung_cells(env_id, rung):
    factory = EnvFactory(env_id)
    return [
        rung.label,
        f"{factory.episode_length:,}",
        f"{rung.episodes:,}",
        format_space(factory.sample.observation_space),
        format_space(factory.sample.action_space),
        format_reference(SCALE[env_id].chance),
        format_reference(SCALE[env_id].observer),
    ]


def compute_score(returns, env_id):
    chance, ceiling = SCALE[env_id].chance.value, SCALE[env_id].observer.value
    return (returns - chance) / (ceiling - chance)


def format_upper_bounds():
    env_ids = LADDERS["exploration"].ids
    scores = (compute_score(SCALE[env_id].upper_bound.value, env_id) for env_id in env_ids)
    *first_bounds, last_bound = (f"{math.ceil(100 * score) / 100:.2f}" for score in scores)
    return f"{', '.join(first_bounds)} and {last_bound}"


@pytest.mark.parametrize("name", LADDER_NAMES)
def test_section_matches_ladder(page, name):
    ladder = LADDERS[name]
    assert f"## {name}\n\n{ladder.question}" in page
    for env_id, rung in zip(ladder.ids, ladder.rungs, strict=True):
        assert find_row(page, f"`{env_id}`")[:-1] == format_rung_cells(env_id, rung)


@pytest.mark.parametrize("name", LADDER_NAMES)
def test_summary_row_matches_scale_and_rung_scores(page, name):
    _, kind, reveals_state, _, mean_score = find_row(page, f"[{name}](#{name})")
    for scale in (SCALE[env_id] for env_id in LADDERS[name].ids):
        margin = 3 * math.hypot(scale.observer.stderr, scale.reward_reader.stderr)
        is_revealing = scale.reward_reader.value > scale.observer.value + margin
        assert (kind, reveals_state) == (scale.observer.kind, "yes" if is_revealing else "no")
    scores = [float(find_row(page, f"`{env_id}`")[-1]) for env_id in LADDERS[name].ids]
    assert float(mean_score) == pytest.approx(np.mean(scores), abs=0.01)


def test_exploration_upper_bounds_match_scale(page):
    assert format_upper_bounds() in page


@pytest.mark.parametrize("name", LADDER_NAMES)
@pytest.mark.parametrize("rung_index", range(4))
def test_heuristic_earns_documented_score(page, rung_index, name):
    env_id, rung = LADDERS[name].ids[rung_index], LADDERS[name].rungs[rung_index]
    agent = load_agent(find_row(page, f"[{name}](#{name})")[3].strip("`"))
    tolerance = 0.03  # For the page's sampling error and rounding.
    if not isinstance(agent, bee_gym.Agent):
        agent = agent.train(env_id, 1_000_000, 0)
        tolerance += 0.07 if name == "foraging" else 0.02  # For the variance of training.
    returns = bee_gym.run(agent, env_id, episodes=rung.episodes // 2, record=False).returns
    scores = compute_score(returns, env_id)
    tolerance += 3 * scores.std() / math.sqrt(len(scores))
    assert scores.mean() == pytest.approx(float(find_row(page, f"`{env_id}`")[-1]), abs=tolerance)
