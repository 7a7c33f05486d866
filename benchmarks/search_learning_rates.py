"""Search the learning rate of each built-in memory on each ladder of the benchmark.

    python benchmarks/search_learning_rates.py [LADDER ...] [--jobs N]

Every memory gets the same search: half, once and twice the ladder's rate, on the third rung, with
two training seeds and the full budget. `sweep` keeps its seeds apart from the benchmark's. The
script prints tables for agents/baselines/settings.toml, and resumes if it is interrupted.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import bee_gym
from bee_agents.baselines import MemoryPPO
from bee_agents.baselines.memories import BUILTIN_MEMORIES
from bee_gym.registry import LADDERS

RATE_FACTORS = 1, 0.5, 2  # The first of equal returns wins.
RUNG_INDEX = 2
SEED_COUNT = 2


def search_learning_rate(memory: str, ladder_name: str, **sweep_options: object) -> str:
    """Return the TOML table of `memory` on `ladder_name`, given `sweep_options` for `sweep`."""
    ladder = LADDERS[ladder_name]
    env_id = ladder.ids[RUNG_INDEX]
    # A memory that is not built in gets the ladder's rate, whatever earlier searches found.
    ladder_rate = MemoryPPO(memory="any:Memory").settings(env_id)["learning_rate"]
    rates = [factor * ladder_rate for factor in RATE_FACTORS]
    search = bee_gym.sweep(
        f"memory-ppo(memory={memory})",
        env_id,
        {"learning_rate": rates},
        training_seeds=SEED_COUNT,
        episodes=ladder.rungs[RUNG_INDEX].episodes // 2,
        **sweep_options,
    )
    returns = zip(rates, search.mean_return, strict=True)
    comment = ", ".join(f"{rate:g}: {mean_return:.4g}" for rate, mean_return in returns)
    header = f"[memory-ppo-{memory}.{ladder_name}]  # {comment}"
    return f"{header}\nlearning_rate = {search.best['learning_rate']:g}\n"


def main(argv: Sequence[str] | None = None) -> None:
    """Print the tables for the command-line arguments `argv`."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ladders", nargs="*", choices=list(LADDERS), metavar="LADDER")
    parser.add_argument("--memories", nargs="+", choices=list(BUILTIN_MEMORIES))
    parser.add_argument("--steps", type=int, help="overrides the budget")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("bee-gym-results", "learning-rates"))
    args = parser.parse_args(argv)

    options = {"steps": args.steps, "jobs": args.jobs, "out": args.out}
    for ladder_name in args.ladders or LADDERS:
        for memory in args.memories or BUILTIN_MEMORIES:
            print(search_learning_rate(memory, ladder_name, **options), flush=True)


if __name__ == "__main__":
    main()
