"""Time `make_jax` beside gymnax, or memory-ppo with vectorised seeds, on JAX's default device.

    python benchmarks/gpu_speed.py envs [ID ...] [--sizes 1024 16384 262144]
    python benchmarks/gpu_speed.py training [--memories gru attention] [--seed-counts 1 10 100]

Both libraries run in one process, so they share one build of JAX. gymnax's pins exclude it, so:

    pip install flax seaborn
    pip install --no-deps --ignore-requires-python gymnax==1.1.0
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from typing import override

import jax
from speed import GYMNAX_IDS, get_gymnax_peer_name
from workloads import VECTOR_STEPS, WORKLOAD_FACTORIES, measure_throughput

import bee_gym
from bee_agents.baselines import MemoryPPO
from bee_gym.factory import EnvFactory

TRAINING_ID = "ContextSwitch-v0"


class TimedEnvFactory(EnvFactory):
    """A factory for `env_id` that records the time of each report of training steps."""

    def __init__(self, env_id: str) -> None:
        super().__init__(env_id)
        self.reports: list[tuple[float, int]] = []

    @override
    def count_steps(self, steps: int) -> None:
        self.reports.append((time.perf_counter(), steps))


def measure_env_rates(env_id: str, sizes: Sequence[int]) -> list[float]:
    """Return the millions of steps per second of `env_id`, for each batch size in `sizes`."""
    make_workload = WORKLOAD_FACTORIES["jax_scan"]
    return [measure_throughput(make_workload(env_id, size, VECTOR_STEPS)) / 1e6 for size in sizes]


def generate_env_table(env_ids: Sequence[str], sizes: Sequence[int]) -> Iterator[str]:
    """Yield a table's lines: each gymnax task, then the `env_ids` like it, at the batch `sizes`."""
    yield "| environment |" + "".join(f" batch of {size:,} |" for size in sizes)
    yield "|---|" + "--:|" * len(sizes)
    for peer_name, peer_id in GYMNAX_IDS.items():
        similar_ids = [env_id for env_id in env_ids if get_gymnax_peer_name(env_id) == peer_name]
        if not similar_ids:
            continue
        peer_rates = measure_env_rates(peer_id, sizes)
        yield f"| **gymnax {peer_name}** |" + "".join(f" {rate:,.0f} |" for rate in peer_rates)
        for env_id in similar_ids:
            pairs = zip(measure_env_rates(f"bee_gym:{env_id}", sizes), peer_rates, strict=True)
            cells = (f" {rate:,.0f} ({rate / peer_rate:.2f}×) |" for rate, peer_rate in pairs)
            yield f"| {env_id} |" + "".join(cells)


def compute_steady_rate(reports: Sequence[tuple[float, int]]) -> float:
    """Return the steps per second of (time, steps) `reports`, after the first quarter of them."""
    (start_time, _), *later_reports = reports[len(reports) // 4 :]
    if not later_reports:
        raise ValueError(f"a rate needs at least 2 updates, got {len(reports)}; increase --steps")
    return sum(steps for _, steps in later_reports) / (later_reports[-1][0] - start_time)


def measure_training_rate(memory: str, seed_count: int, steps: int) -> float:
    """Return the total steps per second of `seed_count` seeds of `steps` steps with `memory`."""
    factories = [TimedEnvFactory(TRAINING_ID) for _ in range(seed_count)]
    MemoryPPO(memory=memory).train_seeds(factories, steps, range(seed_count), vectorize=True)
    return seed_count * compute_steady_rate(factories[0].reports)


def generate_training_table(
    memories: Sequence[str], seed_counts: Sequence[int], steps: int
) -> Iterator[str]:
    """Yield a table's lines: `memories` by `seed_counts`, where each seed takes `steps` steps."""
    labels = (f"{count} {'seed' if count == 1 else 'seeds'}" for count in seed_counts)
    yield "| memory |" + "".join(f" {label} |" for label in labels)
    yield "|---|" + "--:|" * len(seed_counts)
    for memory in memories:
        rates = (measure_training_rate(memory, count, steps) / 1e6 for count in seed_counts)
        yield f"| `{memory}` |" + "".join(f" {rate:.3g} |" for rate in rates)


def main(argv: Sequence[str] | None = None) -> None:
    """Print the table that `argv` selects, in millions of steps per second, and the device."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    envs = commands.add_parser("envs", help="random actions in one jitted scan")
    envs.add_argument("ids", nargs="*", choices=bee_gym.env_ids(), metavar="ID")
    envs.add_argument("--sizes", type=int, nargs="+", default=[1024, 16384, 262144])
    training = commands.add_parser("training", help=f"memory-ppo on {TRAINING_ID}")
    training.add_argument("--memories", nargs="+", default=["gru", "attention"])
    training.add_argument("--seed-counts", type=int, nargs="+", default=[1, 10, 100])
    training.add_argument("--steps", type=int, default=100_000, help="the steps of each seed")
    args = parser.parse_args(argv)
    if args.command == "envs":
        lines = generate_env_table(args.ids or bee_gym.env_ids(), args.sizes)
    else:
        lines = generate_training_table(args.memories, args.seed_counts, args.steps)
    for line in lines:
        print(line, flush=True)
    print(f"\nMillions of steps a second on {jax.devices()[0].device_kind}, JAX {jax.__version__}")


if __name__ == "__main__":
    main()
