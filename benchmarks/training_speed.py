"""Time memory-ppo beside the recurrent PPO of pobax, memorax and sb3-contrib.

    python benchmarks/training_speed.py [TABLE ...] [--trainers NAME ...] [--peers DIRECTORY]

Run it on Linux, on an idle machine. Each measurement has its own process on one core, times are
CPU time, and JAX's disk cache is off. The tables are printed as Markdown.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from peers import PEERS_DIRECTORY
from training_monitor import EVALUATION_GROWTH, TARGET_SCORE, Timing

import bee_gym
from bee_agents.baselines.memories import BUILTIN_MEMORIES

WORKLOADS_PATH = Path(__file__).with_name("training_workloads.py")
PEER_REQUIREMENTS = (
    *("pobax==0.0.1", "memorax==1.0.1", "chex==0.1.92", "distrax==0.1.9", "flashbax==0.1.3"),
    *("gymnax==0.0.9", "toolz==1.2.0", "typed-argument-parser==1.12.0", "typing-inspect==0.9.0"),
    *("docstring-parser==0.18.0", "mypy-extensions==1.2.0"),
)
JAX_PEERS = {"pobax", "memorax"}

THROUGHPUT_ID = "ContextSwitch-v0"
BATCH_SETTINGS = {"n_envs": 64, "n_steps": 128, "n_epochs": 4, "minibatches": 4}
ROLLOUT_SIZE = BATCH_SETTINGS["n_envs"] * BATCH_SETTINGS["n_steps"]
ROLLOUT_COUNTS = {"bee-gym": 32, "pobax": 20, "memorax": 12, "sb3-contrib": 2, "sb3-patched": 3}
"""The length of each trainer's measurement at 32 units, which takes 1 to 3 seconds."""

THROUGHPUT_NOTES = f"""\
{THROUGHPUT_ID}, with {", ".join(f"`{name}={value}`" for name, value in BATCH_SETTINGS.items())}.
The network is a dense layer, a GRU and a hidden layer in each head, all of the same width.
The ratio is bee-gym's rate over the row's. FLOPs are those of the weight matrices, in one forward
pass for the rollout and in a forward and a backward pass for each epoch.

- pobax has that network, once its encoder of four layers is replaced by one layer.
- memorax cannot share layers, so its actor and its critic each have a dense layer and a GRU.
- sb3-contrib has an LSTM in place of the GRU, and steps the NumPy environment.
- sb3-patched is sb3-contrib with the faster forward pass of bee-gym's `recurrent-ppo`."""


class LearningTask(NamedTuple):
    """A task, with pobax's settings for it.

    Attributes:
        env_id: The environment's id.
        env_kwargs: Its options.
        gamma: The discount factor, from settings.toml.
        n_envs: The number of sub-environments, from settings.toml.
        n_steps: The rollout length, from settings.toml.
        learning_rate: The best of `LEARNING_RATES` in the table `search`.
    """

    env_id: str
    env_kwargs: dict[str, object]
    gamma: float
    n_envs: int
    n_steps: int
    learning_rate: float


LEARNING_TASKS = (
    LearningTask("BeeMemory2-v0", {}, 0.99, 16, 260, 0.03),
    LearningTask("BeeAdaptation2-v0", {}, 0.0, 64, 100, 0.01),
    LearningTask("BeeIntegration1-v0", {}, 0.0, 32, 256, 0.01),
)
LEARNING_BUDGET = 1_000_000
LEARNING_RATES = 0.001, 0.003, 0.01, 0.03
SEARCH_SEEDS = 100, 101

LEARNING_NOTES = f"""\
CPU time until the greedy policy first scores {TARGET_SCORE} on held-out episodes, where 0 is chance
and 1 the ceiling. It is evaluated whenever the steps have grown {EVALUATION_GROWTH} times, and
evaluation time is excluded. Both learning rates decay linearly to 0 over {LEARNING_BUDGET:,} steps.
bee-gym has its defaults. pobax has 32 units, 4 epochs, 4 minibatches and a tuned learning rate.
Figures are medians over seeds, and a seed that misses the score counts as inf."""


def install_jax_peers(directory: Path) -> Path:
    """Install `PEER_REQUIREMENTS` without dependencies under `directory`, and return their path."""
    target = directory.resolve() / "ppo"
    record_path, record = target / "requirements.txt", "\n".join(PEER_REQUIREMENTS)
    if not record_path.exists() or record_path.read_text(encoding="utf-8") != record:
        options = "-q", "--no-deps", "--upgrade", "--target", str(target)
        command = [sys.executable, "-m", "pip", "install", *options, *PEER_REQUIREMENTS]
        subprocess.run(command, check=True, stdout=sys.stderr)
        record_path.write_text(record, encoding="utf-8")
    return target


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table of `rows` under `header`, right-aligned after the first column."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def count_parameters(shapes: Iterable[Sequence[int]]) -> int:
    """Return the number of entries in arrays of these `shapes`."""
    return sum(map(math.prod, shapes))


def count_flops_per_step(shapes: Iterable[Sequence[int]], epoch_count: int) -> int:
    """Return the FLOPs of the matrices among `shapes`, for one step in `epoch_count` epochs.

    A weight costs 2 FLOPs in a forward pass, and 4 in a backward pass. Vectors are omitted.
    """
    matrices = [shape for shape in shapes if sum(size > 1 for size in shape) > 1]
    return count_parameters(matrices) * (2 + 6 * epoch_count)


def compute_steps_to_target(timing: Timing) -> float:
    """Return the steps of `timing` if it reached `TARGET_SCORE`, and otherwise infinity."""
    return timing.steps if timing.score is not None and timing.score >= TARGET_SCORE else math.inf


def compute_median_seconds(timings: Iterable[Timing]) -> float:
    """Return the median time of `timings` to `TARGET_SCORE`, without compiling."""
    return median(compute_steps_to_target(timing) / timing.steps_per_second for timing in timings)


def _pin_to_one_core() -> None:
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@dataclass
class TrainingBenchmark:
    """The measurements, with one method for each table.

    Attributes:
        trainers: The keys of `ROLLOUT_COUNTS` to measure.
        hidden_sizes: The widths of the table `throughput`.
        rounds: The number of its rounds. Each measures every case once, and the fastest counts.
        seed_count: The number of training seeds of the table `learning`.
        peers_directory: Where the JAX peers are installed.
    """

    trainers: Sequence[str]
    hidden_sizes: Sequence[int]
    rounds: int
    seed_count: int
    peers_directory: Path

    def run_workload(self, workload_name: str, **kwargs: object) -> Any:
        """Return the result of `workload_name` for `kwargs`, from a new process on one core."""
        environment = dict(os.environ)
        if kwargs.get("trainer_name") in JAX_PEERS:
            paths = str(install_jax_peers(self.peers_directory)), environment.get("PYTHONPATH")
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        job = json.dumps([workload_name, kwargs])
        output = subprocess.check_output(
            [sys.executable, "-W", "ignore", str(WORKLOADS_PATH), job],
            env=environment,
            preexec_fn=_pin_to_one_core if sys.platform == "linux" else None,
        )
        return json.loads(output.splitlines()[-1])

    def _measure_throughput(self, trainer_name: str, hidden_size: int) -> dict[str, Any]:
        settings = BATCH_SETTINGS | {"hidden_size": hidden_size, "net_arch": [hidden_size]}
        rollout_count = max(2, ROLLOUT_COUNTS[trainer_name] * 32 // max(hidden_size, 32))
        result: dict[str, Any] = self.run_workload(
            "throughput",
            trainer_name=trainer_name,
            settings=settings | {"memory": "gru", "learning_rate": 0.003, "gamma": 0.9},
            env_id=THROUGHPUT_ID,
            steps=rollout_count * ROLLOUT_SIZE,
        )
        return result

    def measure_throughput_table(self) -> str:
        """Return each trainer's steady-state rate and compile time, at each width."""
        cases = [(name, size) for size in self.hidden_sizes for name in self.trainers]
        results: dict[tuple[str, int], list[dict[str, Any]]] = {case: [] for case in cases}
        matmul_rate = 0.0
        for _ in range(self.rounds):
            matmul_rate = max(matmul_rate, self.run_workload("matmul"))
            for case in cases:
                results[case].append(self._measure_throughput(*case))
        rates = {case: max(run["steps_per_second"] for run in results[case]) for case in cases}

        rows = []
        for (name, size), runs in results.items():
            rate, shapes = rates[name, size], runs[0]["parameter_shapes"]
            flops = count_flops_per_step(shapes, BATCH_SETTINGS["n_epochs"])
            ratio = f"{rates['bee-gym', size] / rate:.2f}" if "bee-gym" in self.trainers else ""
            compile_seconds = min(run["compile_seconds"] for run in runs)
            speed_cells = f"{rate:,.0f}", ratio, f"{compile_seconds:.1f}"
            size_cells = f"{count_parameters(shapes):,}", f"{flops:,}"
            rows.append(
                [name, size, *speed_cells, *size_cells, f"{flops * rate / matmul_rate:.0%}"]
            )
        header = ["trainer", "units", "steps a CPU-second", "ratio", "compile seconds"]
        header += ["parameters", "FLOPs a step", "of the matmul rate"]
        matmul_note = f"A large float32 matrix product runs at {matmul_rate / 1e9:.0f} GFLOP/s."
        return f"{format_table(header, rows)}\n\n{matmul_note}\n{THROUGHPUT_NOTES}"

    def measure_memories_table(self) -> str:
        """Return the rate and the compile time of each built-in memory at its defaults."""
        rows = []
        for memory in BUILTIN_MEMORIES:
            run = self.run_workload(
                "throughput",
                trainer_name="bee-gym",
                settings={"memory": memory},
                env_id=THROUGHPUT_ID,
                steps=20 * ROLLOUT_SIZE,
            )
            speed_cells = f"{run['steps_per_second']:,.0f}", f"{run['compile_seconds']:.1f}"
            rows.append([memory, *speed_cells, f"{count_parameters(run['parameter_shapes']):,}"])
        header = "memory", "steps a CPU-second", "compile seconds", "parameters"
        return f"{format_table(header, rows)}\n\nThe defaults for {THROUGHPUT_ID}."

    def measure_seeds_table(self) -> str:
        """Return the compilations and the CPU time of ten training seeds in one process."""
        steps = 100_000
        runs = self.run_workload("seeds", env_id=THROUGHPUT_ID, steps=steps, seed_count=10)
        rows = []
        for label, group in (("first", runs[:1]), ("other nine", runs[1:]), ("all ten", runs)):
            compilation_count, seconds = map(sum, zip(*group, strict=True))
            rows.append([label, compilation_count, f"{seconds:.1f}"])
        table = format_table(("seeds", "XLA compilations", "CPU seconds"), rows)
        return f"{table}\n\n{steps:,} steps a seed, with the defaults for {THROUGHPUT_ID}."

    def _measure_learning(
        self,
        trainer_name: str,
        task: LearningTask,
        seeds: Iterable[int],
        learning_rates: Sequence[float],
    ) -> Mapping[float, list[Timing]]:
        """Return the timing of each seed by pobax's learning rate, which bee-gym ignores."""
        is_peer = trainer_name == "pobax"
        settings = BATCH_SETTINGS | {"hidden_size": 32, "gamma": task.gamma}
        settings |= {"n_envs": task.n_envs, "n_steps": task.n_steps}
        runs = [(seed, rate if is_peer else None) for seed in seeds for rate in learning_rates]
        references = bee_gym.references(task.env_id, task.env_kwargs)
        results = self.run_workload(
            "learning",
            trainer_name=trainer_name,
            settings=settings if is_peer else {},
            env=(task.env_id, task.env_kwargs),
            score_range=(references.chance.value, references.observer.value),
            steps=LEARNING_BUDGET,
            runs=runs,
        )
        timings, stride = [Timing(**fields) for fields in results], len(learning_rates)
        return {rate: timings[index::stride] for index, rate in enumerate(learning_rates)}

    def _generate_learning_rows(self, task: LearningTask) -> Iterator[list[object]]:
        label, durations = _format_task(task), {}
        for name in (name for name in ("bee-gym", "pobax") if name in self.trainers):
            seeds, rate = range(self.seed_count), task.learning_rate
            timings = self._measure_learning(name, task, seeds, [rate])[rate]
            steps = [compute_steps_to_target(timing) for timing in timings]
            seconds = compute_median_seconds(timings)
            durations[name] = seconds, seconds + timings[0].compile_seconds
            success_cell = f"{sum(map(math.isfinite, steps))} of {len(steps)}"
            time_cells = (f"{duration:.2f}" for duration in durations[name])
            yield [label, name, success_cell, f"{median(steps):,.0f}", *time_cells]
        if len(durations) == 2:
            pairs = zip(durations["bee-gym"], durations["pobax"], strict=True)
            yield [label, "ratio", "", "", *(f"{time / baseline:.2f}" for time, baseline in pairs)]

    def measure_learning_table(self) -> str:
        """Return the time to `TARGET_SCORE` of bee-gym and of pobax, on each task."""
        rows = [row for task in LEARNING_TASKS for row in self._generate_learning_rows(task)]
        header = "task", "trainer", "seeds that reach it", "steps", "CPU seconds", "with compiling"
        return f"{format_table(header, rows)}\n\n{LEARNING_NOTES}"

    def measure_search_table(self) -> str:
        """Return pobax's steps to `TARGET_SCORE` at each learning rate, on `SEARCH_SEEDS`."""
        rows = []
        for task in LEARNING_TASKS:
            timings = self._measure_learning("pobax", task, SEARCH_SEEDS, LEARNING_RATES)
            steps = {rate: median(map(compute_steps_to_target, timings[rate])) for rate in timings}
            cells = (f"{step_count:,.0f}" for step_count in steps.values())
            rows.append([_format_task(task), *cells, min(steps, key=steps.__getitem__)])
        table = format_table(["task", *map(str, LEARNING_RATES), "best"], rows)
        return f"{table}\n\npobax's median steps to a score of {TARGET_SCORE}, by learning rate."


def _format_task(task: LearningTask) -> str:
    return ", ".join([task.env_id, *(f"`{key}={value}`" for key, value in task.env_kwargs.items())])


TABLES = {
    "throughput": TrainingBenchmark.measure_throughput_table,
    "memories": TrainingBenchmark.measure_memories_table,
    "seeds": TrainingBenchmark.measure_seeds_table,
    "learning": TrainingBenchmark.measure_learning_table,
}


def main(argv: Sequence[str] | None = None) -> None:
    """Measure and print the tables that the command-line arguments `argv` select."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", choices=TABLES, help="by default, all of them")
    parser.add_argument("--trainers", nargs="+", choices=ROLLOUT_COUNTS, default=[*ROLLOUT_COUNTS])
    parser.add_argument("--units", nargs="+", type=int, default=[32, 64], help="of throughput")
    parser.add_argument("--rounds", type=int, default=2, help="of throughput; the fastest counts")
    parser.add_argument("--seeds", type=int, default=5, help="the training seeds of learning")
    parser.add_argument(
        "--search", action="store_true", help="only repeat the search for pobax's learning rates"
    )
    parser.add_argument(
        "--peers", type=Path, default=PEERS_DIRECTORY, help="the peers' install directory"
    )
    args = parser.parse_args(argv)
    for name, value in (("units", min(args.units)), ("rounds", args.rounds), ("seeds", args.seeds)):
        if value < 1:
            parser.error(f"--{name} must be at least 1, got {value}")
    benchmark = TrainingBenchmark(args.trainers, args.units, args.rounds, args.seeds, args.peers)
    tables = {name: TABLES[name] for name in args.tables or TABLES}
    if args.search:
        tables = {"search": TrainingBenchmark.measure_search_table}
    for name, measure_table in tables.items():
        print(f"## {name.capitalize()}\n\n{measure_table(benchmark)}\n", flush=True)


if __name__ == "__main__":
    main()
