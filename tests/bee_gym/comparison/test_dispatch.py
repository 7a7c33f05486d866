import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest

from bee_gym.cli import main
from bee_gym.comparison.dispatch import _JobQueue

SIBLING_IMPORT_TRAINER = """
import functools, time
from random import random
from numpy.random import rand
from rules import BIAS

@functools.cache
def compute_scale(exponent=2):
    return compute_scale(exponent - 1) / 2 if exponent else 1

class Trainer:
    def train(self, env_factory, steps, seed):
        import deferred
        first_draw = rand()
        time.sleep(0.01)  # Another thread could draw here.
        probability = (first_draw + random()) * compute_scale() + BIAS + deferred.BIAS
        return lambda observation, rng: rng.random() < probability
"""

# A background job inherits a SIGINT that is ignored.
INTERRUPTIBLE_CLI = """
import runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("bee_gym", run_name="__main__")
"""

BLOCKING_TRAINER = """
import os, pathlib, sys, time

class BlockingTrainer:
    def train(self, env_factory, steps, seed):
        if (pathlib.Path.cwd().parent / "BLOCK").exists():
            (pathlib.Path.cwd().parent / str(os.getpid())).mkdir(exist_ok=True)
            time.sleep(300)
        return lambda observation: 0
"""


@pytest.fixture
def agents(write_file):
    """Two files whose sibling modules have the same names, a built-in agent and two closures."""
    for directory, bias in (("ann", 0), ("bo", 1)):
        write_file(f"{directory}/bee.py", SIBLING_IMPORT_TRAINER)
        write_file(f"{directory}/rules.py", f"BIAS = {bias / 2}")
        write_file(f"{directory}/deferred.py", f"BIAS = {bias / 2}")
    lock = threading.Lock()
    return {
        "ann": "ann/bee.py:Trainer",
        "bo": "bo/bee.py:Trainer",
        "softmax": "softmax",
        "closure": lambda observation, rng: rng.integers(2),
        "unpicklable": lambda observation: lock.locked(),
    }


def test_worker_imports_sibling_modules_of_each_file(compare_agents, agents):
    table = compare_agents(agents, envs="TwoFlowerBandit-v0(rewards=((1,0),))").table
    assert table.mean_return[0] > 45  # It chooses arm 1 with probability below 0.5.
    assert table.mean_return[1] == 0  # It always chooses arm 1.


def test_parallel_workers_reproduce_sequential_returns(compare_agents, agents):
    sequential = compare_agents(agents, training_seeds=3)
    assert not sequential.failed
    np.testing.assert_equal(
        compare_agents(agents, training_seeds=3, jobs=2).returns, sequential.returns
    )


def test_cluster_without_initial_workers_reproduces_local_returns(compare_agents, agents, capsys):
    distributed = pytest.importorskip("distributed")
    del agents["bo"], agents["closure"]

    def scale_after_first_task():
        if wait_until(lambda: cluster.scheduler.tasks):
            cluster.scale(1)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        with distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster:
            scaling_thread = threading.Thread(target=scale_after_first_task)
            scaling_thread.start()
            address = cluster.scheduler_address
            remote = compare_agents(agents, training_seeds=2, cluster=address, progress=True)
            scaling_thread.join()
            assert "waiting for the first worker" in capsys.readouterr().err
            assert cluster.scheduler.n_tasks >= 3
    assert len(remote.returns) == len(agents)
    np.testing.assert_equal(remote.returns, compare_agents(agents, training_seeds=2).returns)


def test_cluster_rejects_unknown_address_scheme(compare_agents):
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match="unknown address scheme"):
        compare_agents("random", cluster="bees://127.0.0.1:1")


def test_worker_crash_fails_only_its_row(compare_agents):
    comparison = compare_agents({"crash": lambda _: os._exit(3), "valid": "softmax"}, jobs=2)
    assert comparison.table.error[0].endswith("exited with status 3")
    assert comparison.table.error[1] == ""


ERRORS_BY_SOURCE = {
    "import os\ndef bee(o): os.abort()": "exited on a signal",
    "import os\ndef bee(o): os._exit(0)": "exited with status 0",
    "import os\nos._exit(0)": "exited with status 0",
    "import sys\nsys.exit(0)": "SystemExit",
    "def bee(o):\n while True: pass": "exceeded timeout=3 seconds",
    "while True: pass": "exceeded timeout=3 seconds",
    "def bee(o) return 0": "SyntaxError",
    "def get_action(o): return 0": "no attribute 'bee'",
}


@pytest.mark.usefixtures("compare_agents")  # It disables the figures.
def test_compare_command_isolates_failing_files(write_file):
    sources = [*ERRORS_BY_SOURCE, "print('hello')\ndef bee(o): return 0"]
    names = ",".join(
        f"{write_file(f'{index}.py', source)}:bee" for index, source in enumerate(sources)
    )
    command = ["compare", "TwoFlowerBandit-v0", "--episodes", "2", "--timeout", "3"]
    assert main([*command, "--agents", f"{names},softmax"]) == 1
    table = pd.read_csv("bee-gym-results/results.csv")
    for error, expected in zip(table.error[:-2], ERRORS_BY_SOURCE.values(), strict=True):
        assert expected in error
    assert table.mean_return.iloc[-2] == 1000
    assert table.mean_return.notna().sum() == 2


def test_worker_runs_env_registered_by_parent(compare_agents, write_file, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Custom-v0", gym.spec("CartPole-v1").entry_point)
    monkeypatch.setitem(gym.registry, "Custom-v0", spec)
    assert not compare_agents(
        f"{write_file('bee.py', 'def bee(o): return 0')}:bee", envs="Custom-v0"
    ).failed


def wait_until(condition):
    """Return the first true value of `condition()`, or its last value after the timeout."""
    deadline = time.monotonic() + 120
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("signal_name", "jobs", "expected_status"),
    [("SIGINT", "1", 130), ("SIGKILL", "1", -9), ("SIGKILL", "2", -9)],
)
@pytest.mark.usefixtures("compare_agents")  # It disables the figures.
def test_compare_command_holds_lock_until_signal_and_then_resumes(
    write_file, tmp_path, monkeypatch, capsys, signal_name, jobs, expected_status
):
    write_file("work/bee.py", BLOCKING_TRAINER)
    write_file("BLOCK", "")
    monkeypatch.chdir("work")
    command = ["compare", "TwoFlowerBandit-v0", "--agents", "random,softmax,bee.py:BlockingTrainer"]
    command += ["--episodes", "10", "--training-seeds", "1"]
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE_CLI, *command, "--jobs", jobs]
    ) as process:
        try:
            (pid_path,) = wait_until(lambda: list(tmp_path.glob("[0-9]*")))
            assert wait_until(lambda: len(list(Path().glob("*/.bee-gym/jobs/*"))) == 2)
            assert main(command) == 1
            assert "another comparison is using" in capsys.readouterr().err
            process.send_signal(getattr(signal, signal_name))
            assert process.wait(120) == expected_status
        finally:
            process.kill()
    assert wait_until(lambda: has_exited(int(pid_path.name)))
    (tmp_path / "BLOCK").unlink()
    assert main(command) == 0
    assert "Reused 2 of 3 jobs" in capsys.readouterr().out


def test_worker_isolates_class_attributes_between_jobs(compare_agents):
    class StatefulTrainer:
        training_count = 0

        def train(self, env_factory, steps, seed):
            StatefulTrainer.training_count += 1
            arm = int(StatefulTrainer.training_count > 1)
            return lambda observation: arm

    env = "TwoFlowerBandit-v0(rewards=((2,8),),trials_per_day=10)"
    for seed_count in (2, 1):
        (returns,) = compare_agents(
            StatefulTrainer, envs=env, training_seeds=seed_count
        ).returns.values()
        assert (returns == 20).all()


def test_interrupt_cancels_cluster_jobs(write_file, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    write_file("work/bee.py", BLOCKING_TRAINER)
    write_file("BLOCK", "")
    monkeypatch.chdir("work")
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
            command = [
                "compare",
                "YMaze-v0",
                "--agents",
                "bee.py:BlockingTrainer",
                "--training-seeds",
                "1",
            ]
            command += ["--cluster", cluster.scheduler_address]
            with subprocess.Popen([sys.executable, "-c", INTERRUPTIBLE_CLI, *command]) as process:
                try:
                    (pid_path,) = wait_until(lambda: list(tmp_path.glob("[0-9]*")))
                    process.send_signal(signal.SIGINT)
                    assert process.wait(120) == 130
                finally:
                    process.kill()
            assert wait_until(lambda: has_exited(int(pid_path.name)))


def test_job_queue_keeps_row_on_one_thread_until_no_row_is_unstarted():
    queue = _JobQueue(deque(partial(str, f"{row}{seed}") for seed in range(3)) for row in "abc")
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        jobs = [thread.submit(queue.run_next_job).result() for thread in [first, second] * 4]
    assert jobs[::2] == ["a0", "a1", "a2", "c0"]
    assert jobs[1::2] == ["b0", "b1", "b2", "c1"]
