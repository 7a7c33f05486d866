"""The task families (ladders) of the benchmark, and their difficulty levels (rungs).

Changing a rung requires a new id and a new version. Each rung has enough episodes to estimate one
policy's score to about ±0.02.
"""

from bee_gym.registry import LADDERS, Ladder, Rung, register_rungs


def _make_memory_rung(delay: int) -> Rung:
    options = {"delay": delay, "distraction": 1.0}
    return Rung(str(delay), "bee_gym.tasks:YMaze", options, episodes=10_000)


def _make_integration_rung(
    mean_duration: int, inverse_mean: int, steps: int, episodes: int
) -> Rung:
    options = {"switch_prob": 1 / mean_duration, "means": (1 / inverse_mean, -1 / inverse_mean)}
    options["max_episode_steps"] = steps
    return Rung(f"±1/{inverse_mean}", "bee_gym.tasks:ContextSwitch", options, episodes)


def _make_adaptation_rung(shift: int) -> Rung:
    options = {"colour_shift": f"uniform(-{shift}, {shift})", "max_episode_steps": 200}
    return Rung(f"±{shift}", "bee_gym.tasks:ContextSwitch", options, episodes=1500)


def _make_exploration_rung(flowers: int, steps: int, episodes: int) -> Rung:
    options = {"flowers": flowers, "max_episode_steps": steps}
    return Rung(f"{flowers}, {steps}", "bee_gym.tasks:ManyFlowers", options, episodes)


def _make_foraging_rung(
    label: str, task: str, steps: int, episodes: int, **options: object
) -> Rung:
    return Rung(label, f"bee_gym.tasks:{task}", {"max_episode_steps": steps, **options}, episodes)


def _make_capacity_rung(flower_count: int, episodes: int) -> Rung:
    options = {"flower_count": flower_count}
    return Rung(str(flower_count), "bee_gym.tasks:FlowerRecall", options, episodes)


def _make_navigation_rung(outbound_steps: int) -> Rung:
    options = {"outbound_steps": outbound_steps}
    return Rung(str(outbound_steps), "bee_gym.tasks:Homing", options, episodes=10_000)


def _make_credit_rung(size: int, episodes: int) -> Rung:
    options = {"cue_count": size, "trip_steps": size}
    return Rung(str(size), "bee_gym.tasks:DelayedNectar", options, episodes)


for _ladder in (
    Ladder(
        "memory",
        "Can it hold a cue through a delay that is full of noise?",
        "steps of delay",
        [_make_memory_rung(2), _make_memory_rung(8), _make_memory_rung(32), _make_memory_rung(128)],
        transfer=True,
    ),
    Ladder(
        "integration",
        "Can it add up weak evidence over a long time?",
        "the two mean colours, in σ",
        [
            _make_integration_rung(160, 4, steps=1000, episodes=500),
            _make_integration_rung(640, 8, steps=2000, episodes=1000),
            _make_integration_rung(2560, 16, steps=4000, episodes=1000),
            _make_integration_rung(10_240, 32, steps=4000, episodes=2500),
        ],
        transfer=True,
    ),
    Ladder(
        "adaptation",
        "Can it find an unknown shift of its input, within the episode?",
        "shift of all colours, in σ",
        [
            _make_adaptation_rung(2),
            _make_adaptation_rung(8),
            _make_adaptation_rung(32),
            _make_adaptation_rung(128),
        ],
        transfer=True,
    ),
    Ladder(
        "exploration",
        "Can it find the best of many options without wasting visits?",
        "flowers, steps",
        [
            _make_exploration_rung(5, 100, episodes=3000),
            _make_exploration_rung(10, 100, episodes=2000),
            _make_exploration_rung(50, 100, episodes=2000),
            _make_exploration_rung(50, 500, episodes=1500),
        ],
    ),
    Ladder(
        "foraging",
        "Can it steer toward reward that it must learn to sense?",
        "task",
        [
            _make_foraging_rung("peaks", "PeaksForage", 500, 1500),
            _make_foraging_rung(
                "noisy", "PeaksForage", 500, 1500, context="random", noisy_nectar=True
            ),
            _make_foraging_rung("forest", "ForestField", 2000, 500),
            _make_foraging_rung("2 spikes", "ForestField", 2000, 500, max_spikes=2),
        ],
    ),
    Ladder(
        "capacity",
        "Can it hold many separate facts at once?",
        "flowers to recall",
        [
            _make_capacity_rung(8, episodes=1500),
            _make_capacity_rung(16, episodes=750),
            _make_capacity_rung(32, episodes=400),
            _make_capacity_rung(64, episodes=200),
        ],
    ),
    Ladder(
        "navigation",
        "Can it integrate its own motion, and steer back to the start?",
        "outbound steps",
        [
            _make_navigation_rung(8),
            _make_navigation_rung(16),
            _make_navigation_rung(32),
            _make_navigation_rung(64),
        ],
        transfer=True,
    ),
    Ladder(
        "credit",
        "Can it tell which of many actions earned one late reward?",
        "cues, and steps to the reward",
        [
            _make_credit_rung(64, episodes=200),
            _make_credit_rung(256, episodes=50),
            _make_credit_rung(512, episodes=50),
            _make_credit_rung(1024, episodes=50),
        ],
    ),
):
    LADDERS[_ladder.name] = _ladder
    register_rungs(_ladder)
