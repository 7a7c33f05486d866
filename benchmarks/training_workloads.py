"""One measurement of training_speed.py, which runs each in a new process.

    python benchmarks/training_workloads.py JSON

JSON has the name of one of `WORKLOADS` and its keyword arguments. The result is printed as JSON.
"""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from training_monitor import TargetReached, TrainingMonitor
lazy import jax
lazy import torch
lazy from sb3_contrib import RecurrentPPO
lazy from stable_baselines3.common.logger import Logger
lazy from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
lazy from training_peers import MemoraxTrainer, PobaxTrainer

from bee_agents.baselines import MemoryPPO
from bee_gym.factory import EnvFactory, make_sb3_vec_env
lazy from bee_agents.baselines.policies import LstmPolicy

_COMPILATION_EVENT = "/jax/core/compile/backend_compile_duration"


class SB3ContribTrainer:
    """sb3-contrib's RecurrentPPO, with one LSTM that the actor trains and the critic reads.

    Args:
        settings: Options with the names of bee-gym's trainers.
        policy: The policy's class, or its name in sb3-contrib.
    """

    def __init__(self, settings: Mapping[str, Any], policy: Any) -> None:
        self.settings, self._algorithm, self._policy = settings, RecurrentPPO, policy
        torch.set_num_threads(1)

    def train(self, monitor: TrainingMonitor, steps: int, seed: int) -> list[Any]:
        """Train for `steps` on the environment of `monitor` with `seed`, and return the params."""
        settings, hidden_size = self.settings, self.settings["hidden_size"]

        class Encoder(BaseFeaturesExtractor):
            def __init__(self, space: Any) -> None:
                super().__init__(space, hidden_size)
                self.layer = torch.nn.Linear(*space.shape, hidden_size)

            def forward(self, observation: torch.Tensor) -> Any:
                return self.layer(observation).relu()

        rollout_size = settings["n_envs"] * settings["n_steps"]
        model = self._algorithm(
            self._policy,
            make_sb3_vec_env(monitor, settings["n_envs"], seed),
            learning_rate=settings["learning_rate"],
            n_steps=settings["n_steps"],
            batch_size=rollout_size // settings["minibatches"],
            n_epochs=settings["n_epochs"],
            gamma=settings["gamma"],
            policy_kwargs={
                "features_extractor_class": Encoder,
                "lstm_hidden_size": hidden_size,
                "shared_lstm": True,
                "enable_critic_lstm": False,
                "net_arch": settings["net_arch"],
                "activation_fn": torch.nn.ReLU,
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            seed=seed,
            device="cpu",
        )
        model.set_logger(Logger(None, []))
        for _ in range(steps // rollout_size):
            model.learn(rollout_size, log_interval=None, reset_num_timesteps=False)
            monitor.count_steps(rollout_size)
        return [parameter.detach().numpy() for parameter in model.policy.parameters()]


def create_trainer(name: str, settings: Mapping[str, Any]) -> Any:
    """Return the trainer `name` with `settings`, after the imports that no timing includes."""
    if name == "sb3-contrib":
        return SB3ContribTrainer(settings, "MlpLstmPolicy")
    if name == "sb3-patched":
        return SB3ContribTrainer(settings, LstmPolicy)
    import_module("optax")
    import_module("flax.linen")
    jax.config.update("jax_enable_compilation_cache", False)
    jax.devices()
    if name == "bee-gym":
        return MemoryPPO(**settings)
    return {"pobax": PobaxTrainer, "memorax": MemoraxTrainer}[name](settings)


def get_parameter_shapes(result: Any) -> list[tuple[int, ...]]:
    """Return the shape of each parameter array in the `result` of a trainer's `train`."""
    params = getattr(result, "params", result)
    return [array.shape for array in jax.tree.leaves(params)]


def measure_throughput(
    trainer_name: str, settings: Mapping[str, Any], env_id: str, steps: int
) -> dict[str, Any]:
    """Train once for `steps`, and return the fields of `Timing` and the `parameter_shapes`."""
    trainer = create_trainer(trainer_name, settings)
    monitor = TrainingMonitor(EnvFactory(env_id))
    shapes = get_parameter_shapes(trainer.train(monitor, steps, 0))
    return monitor.compute_timing()._asdict() | {"parameter_shapes": shapes}


def measure_learning(
    trainer_name: str,
    settings: Mapping[str, Any],
    env: tuple[str, Mapping[str, Any]],
    score_range: tuple[float, float],
    steps: int,
    runs: Sequence[tuple[int, float | None]],
) -> list[dict[str, Any]]:
    """Train until the target score or the end of the budget, and return each run's `Timing`.

    Args:
        trainer_name: "bee-gym" or "pobax".
        settings: The trainer's options.
        env: The id and the options of the environment.
        score_range: The returns that score 0 and 1.
        steps: The budget, over which the learning rate decays linearly to 0.
        runs: The seed of each run, and pobax's learning rate or None.
    """
    trainer, timings = create_trainer(trainer_name, settings), []
    for seed, learning_rate in runs:
        if learning_rate is not None:
            trainer.settings["learning_rate"] = learning_rate
        monitor = TrainingMonitor(EnvFactory(*env), score_range)
        with suppress(TargetReached):
            trainer.train(monitor, steps, seed)
        timings.append(monitor.compute_timing()._asdict())
    return timings


def measure_seeds(env_id: str, steps: int, seed_count: int) -> list[tuple[int, float]]:
    """Train bee-gym's defaults, and return the compilations and the CPU seconds of each seed."""
    trainer, events, measurements = create_trainer("bee-gym", {}), [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration, **metadata: events.append(event)
    )
    for seed in range(seed_count):
        events.clear()
        start_time = time.process_time()
        trainer.train(env_id, steps, seed)
        measurements.append((events.count(_COMPILATION_EVENT), time.process_time() - start_time))
    return measurements


def measure_matmul_rate(size: int = 1024, repeat_count: int = 10) -> float:
    """Return the highest FLOP rate of NumPy or JAX on a product of square float32 matrices."""
    matrix = np.random.default_rng(0).standard_normal((size, size), np.float32)
    durations = []
    for operand in (matrix, jax.numpy.asarray(matrix)):
        for _ in range(repeat_count):
            start_time = time.process_time()
            jax.block_until_ready(operand @ operand)
            durations.append(time.process_time() - start_time)
    return 2 * size**3 / min(durations)


WORKLOADS: dict[str, Callable[..., object]] = {
    "throughput": measure_throughput,
    "learning": measure_learning,
    "seeds": measure_seeds,
    "matmul": measure_matmul_rate,
}

if __name__ == "__main__":
    workload_name, kwargs = json.loads(sys.argv[1])
    print(json.dumps(WORKLOADS[workload_name](**kwargs)))
