"""The pickles and directories that release 0.2.0 wrote still open."""

import json
import pkgutil
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bee_gym
from bee_gym.comparison import repeat
from bee_gym.execution.migration import MOVED_MODULES, MOVED_NAMES, StoredObject

FIXTURES = Path(__file__).with_name("0.2.0")
AGENTS = json.loads((FIXTURES / "agents.json").read_bytes())
ENV_OBSERVATION_SUMS = json.loads((FIXTURES / "envs.json").read_bytes())


@pytest.fixture
def unpack_archive(tmp_path):
    def unpack(name):
        shutil.unpack_archive(FIXTURES / f"{name}.zip", tmp_path / name)
        return tmp_path / name

    return unpack


@pytest.mark.parametrize("name", AGENTS)
def test_stored_agent_earns_released_returns(name):
    with zipfile.ZipFile(FIXTURES / "agents.zip") as archive:
        agent = StoredObject(archive.read(f"{name}.pickle")).load()
    returns = bee_gym.run(agent, AGENTS[name]["env"], episodes=2).returns
    assert returns.tolist() == pytest.approx(AGENTS[name]["returns"])


@pytest.mark.parametrize("name", ["results-py314", "results-py315"])
def test_results_directory_repeats(name, unpack_archive):
    assert repeat(unpack_archive(name)).notes[-1] == "Every mean return equals the record's."


def test_benchmark_directory_accepts_repeated_run(unpack_archive):
    directory = unpack_archive("benchmark")
    expected = pd.read_csv(directory / "benchmark.csv")
    options = {"version": 1, "quick": True, "steps": 2000, "episodes": 20, "out": directory}
    assert bee_gym.benchmark(["matcher", "tabular-q"], "memory", **options).out == directory
    columns = ["agent", "ladder", "rung", "score"]  # The method of the intervals has changed.
    actual = pd.read_csv(directory / "benchmark.csv")
    pd.testing.assert_frame_equal(actual[columns], expected[columns])


def test_stored_object_rejects_unknown_private_name():
    with pytest.raises(ValueError, match=r"refers to bee_gym\.noise:_absent"):
        StoredObject(b"cbee_gym.noise\n_absent\n.").load()


@pytest.mark.parametrize("env_id", ENV_OBSERVATION_SUMS)
def test_stored_env_continues_its_episode(env_id):
    with zipfile.ZipFile(FIXTURES / "envs.zip") as archive:
        env = StoredObject(archive.read(f"{env_id}.pickle")).load()
    observation_sums = [np.sum(env.step(1)[0]) for _ in range(3)]
    assert observation_sums == pytest.approx(ENV_OBSERVATION_SUMS[env_id])


@pytest.mark.parametrize("name", [*MOVED_MODULES.values(), *MOVED_NAMES.values()])
def test_migration_target_exists(name):
    if name.startswith("bee_gym.envs.jax"):
        pytest.importorskip("jax")
    assert pkgutil.resolve_name(name) is not None
