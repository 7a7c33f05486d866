import functools
import itertools
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from worker_trainers import LoggingTrainer

import bee_gym
from bee_agents import SoftmaxBee
from bee_gym.comparison import repeat, storage

FIXED_BANDIT = "TwoFlowerBandit-v0(rewards=((8,2),),trials_per_day=10)"


def count_training_runs():
    return len(Path("log.csv").read_bytes().split())


def raise_no_references(env):
    raise ValueError("references are disabled for speed")


@pytest.fixture
def compare_mixed_agents(compare_agents):
    return functools.partial(compare_agents, ["softmax", LoggingTrainer], out="out")


def test_resume_reuses_builtin_and_user_jobs(compare_mixed_agents):
    original = compare_mixed_agents(training_seeds=2)
    resumed = compare_mixed_agents(training_seeds=2, resume=True)
    assert (original.reused_job_count, resumed.reused_job_count) == (0, 3)
    pd.testing.assert_frame_equal(original.table, resumed.table)
    assert not Path("out/earlier").exists()


def test_resume_trains_only_additional_seeds(compare_mixed_agents):
    compare_mixed_agents(training_seeds=1)
    assert compare_mixed_agents(training_seeds=2, resume=True).reused_job_count == 2
    assert count_training_runs() == 2


def test_cache_reuses_only_builtin_jobs_without_resume(compare_mixed_agents):
    compare_mixed_agents(training_seeds=2)
    rerun = compare_mixed_agents(training_seeds=2)
    assert rerun.reused_job_count == 1
    assert "--resume (resume=True) would have reused 2." in rerun.notes[0]
    assert count_training_runs() == 4


@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        ({"agents": {"any label": "tuned(agent=softmax)"}, "steps": 100}, 1),
        ({"agents": "tuned(agent='bee_agents:SoftmaxBee')", "steps": 100}, 0),
        ({"agents": SoftmaxBee()}, 0),
        ({"envs": lambda: gym.make("RandomFlowers-v0")}, 0),
        ({"envs": "PeaksForage-v0(max_episode_steps=2)", "env_kwargs": {"landscape": np.add}}, 0),
    ],
)
def test_cache_requires_builtin_names_and_literal_options(
    compare_agents, monkeypatch, arguments, expected_count
):
    monkeypatch.setattr("bee_gym.comparison.api.references", raise_no_references)
    arguments = {"agents": "random", "out": "out"} | arguments
    assert [compare_agents(**arguments).reused_job_count for _ in range(2)] == [0, expected_count]


def test_cache_key_includes_library_versions(compare_agents, monkeypatch):
    compare_agents("random", out="out")
    monkeypatch.setattr(storage, "_hash_builtin_code", storage._hash_builtin_code.__wrapped__)
    assert compare_agents("random", out="out").reused_job_count == 1
    monkeypatch.setattr(storage, "get_library_versions", dict)
    assert compare_agents("random", out="out", resume=True).reused_job_count == 0


def test_cache_key_includes_jax_platform(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    description = storage.describe_jax_devices()
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    assert storage.describe_jax_devices() != description


@pytest.mark.parametrize(
    "overrides",
    [
        {"agents": {"another label": LoggingTrainer()}},
        {"steps": 11},
        {"seed": 1},
        {"episodes": 11},
        {"env_kwargs": {"shuffle": True}},
        {"env_kwargs": {"max_episode_steps": 3}},
    ],
)
def test_cache_key_includes_label_and_options(compare_agents, overrides):
    arguments = {"agents": LoggingTrainer(), "steps": 10, "out": "out", "resume": True}
    compare_agents(**arguments)
    assert compare_agents(**arguments | overrides).reused_job_count == 0
    assert compare_agents(**arguments).reused_job_count == 1


def test_cache_key_includes_test_on(compare_agents):
    test_env = "TwoFlowerBandit-v0(rewards=((2,8),),trials_per_day=10)"
    comparisons = [
        compare_agents("wsls", envs=FIXED_BANDIT, test_on=test_on, out="out")
        for test_on in (None, test_env, test_env)
    ]
    assert [comparison.reused_job_count for comparison in comparisons] == [0, 0, 1]
    assert comparisons[1].table.mean_return.tolist() == comparisons[2].table.mean_return.tolist()


@pytest.mark.parametrize(
    ("agent_source", "edited_file", "edited_source"),
    [
        ("def bee(o): return X", "bee.py", None),
        ("import rules\ndef bee(o): return rules.get_arm()", "rules.py", "def get_arm(): return X"),
        ("def bee(o):\n from rules import ARM\n return ARM", "rules.py", "ARM = X"),
        ("import glob\ndef bee(o): return int(max(glob.glob('?.txt'))[0])", "X.txt", "new"),
    ],
)
def test_rerun_uses_edited_files(
    compare_agents, write_file, agent_source, edited_file, edited_source
):
    write_file("bee.py", agent_source)
    for arm, expected in (("0", 80), ("1", 20)):
        write_file(edited_file.replace("X", arm), (edited_source or agent_source).replace("X", arm))
        table = compare_agents("bee.py:bee", envs=FIXED_BANDIT, out="out").table
        assert table.mean_return[0] == expected


def test_store_keeps_saved_job_if_rerun_is_interrupted(compare_agents):
    def raise_interrupt(observation):
        raise KeyboardInterrupt

    compare_agents({"bee": lambda _: 0}, envs=FIXED_BANDIT, out="out")
    with pytest.raises(KeyboardInterrupt):
        compare_agents({"bee": raise_interrupt}, envs=FIXED_BANDIT, out="out")
    resumed = compare_agents({"bee": raise_interrupt}, envs=FIXED_BANDIT, out="out", resume=True)
    assert resumed.table.mean_return[0] == 80


def test_store_preserves_functools_cache_of_agent(compare_agents):
    get_arm = functools.cache(itertools.count().__next__)
    get_arm()
    compare_agents(lambda _: get_arm(), out="out")
    assert get_arm() == 0


def test_store_restores_deleted_policy_directory_by_retraining(compare_agents):
    class DirectorySavingTrainer:
        def train(self, env_factory, steps, seed):
            return self

        def act(self, observation):
            return 0

        def save(self, path):
            Path(path, "layers").mkdir(parents=True)
            Path(path, "layers", "first").write_bytes(b"weights")

    for _ in range(2):
        comparison = compare_agents(DirectorySavingTrainer, out="out", resume=True)
        (name,) = comparison.record["rows"][0]["policies"]
        assert (comparison.reused_job_count, Path("out", name).read_bytes()) == (0, b"weights")
        shutil.rmtree("out/policies")


def test_store_reruns_failed_and_corrupt_jobs(compare_agents):
    compare_agents(["softmax", lambda _: 2], out="out")
    (job_path,) = Path("out").glob(".bee-gym/jobs/*")
    job_path.write_bytes(job_path.read_bytes()[:100])
    assert compare_agents(["softmax", lambda _: 2], out="out").reused_job_count == 0


def test_store_uses_fallback_directory_if_output_is_locked(compare_agents, monkeypatch):
    compare_agents("random", out="out")
    original_content, original_open = Path("out/results.csv").read_bytes(), Path.open

    def open_unless_locked(path, mode="r", *args, **kwargs):
        if path.name == "results.csv" and mode != "rb":
            raise PermissionError(path)
        return original_open(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    comparison = compare_agents(lambda _: 0, out="out")
    assert "open in another program" in comparison.notes[-1]
    assert Path("out/results.csv").read_bytes() == original_content
    assert pd.read_csv("out/newer/1/results.csv").agent.tolist() == ["<lambda>"]
    assert repeat(comparison.out).notes[-1] == "Every mean return equals the record's."


@pytest.mark.parametrize("has_previous_run", [False, True])
def test_store_never_overwrites_user_file(compare_agents, write_file, has_previous_run):
    if has_previous_run:
        compare_agents("random", out="out")
    write_file("out/results.csv", "my notes")
    with pytest.raises(FileExistsError, match=r"results\.csv was not written by a comparison"):
        compare_agents(LoggingTrainer, out="out")
    assert Path("out/results.csv").read_bytes() == b"my notes"
    assert not Path("log.csv").exists()


def test_store_archives_outputs_of_different_comparison(compare_agents):
    compare_agents("random", out="out")
    original_content = Path("out/results.csv").read_bytes()
    compare_agents("softmax", out="out")
    assert Path("out/earlier/1/results.csv").read_bytes() == original_content
    assert pd.read_csv("out/results.csv").agent.tolist() == ["softmax"]


def test_store_archives_outputs_of_first_release(compare_agents):
    shutil.unpack_archive(Path(__file__).with_name("results-0.1.0.zip"), "out")
    original_content = Path("out/results.csv").read_bytes()
    assert not compare_agents("random", out="out").failed
    assert Path("out/earlier/1/results.csv").read_bytes() == original_content


@pytest.fixture(scope="module")
def ppo_comparison(tmp_path_factory):
    pytest.importorskip("sb3_contrib")
    options = {"episodes": 10, "steps": 64, "training_seeds": 2}
    env = "TwoFlowerBandit-v0(trials_per_day=5)"
    return bee_gym.compare("ppo", env, **options, out=tmp_path_factory.mktemp("out"))


def test_saved_policy_reproduces_returns(compare_agents, ppo_comparison):
    names = ppo_comparison.record["rows"][0]["policies"]
    loaded = compare_agents([ppo_comparison.out / name for name in names])
    (expected,) = ppo_comparison.returns.values()
    np.testing.assert_array_equal(np.vstack([*loaded.returns.values()]), expected)


def test_saved_policy_rejects_incompatible_env(compare_agents, ppo_comparison):
    path = ppo_comparison.out / ppo_comparison.record["rows"][0]["policies"][0]
    with pytest.raises(ValueError, match="cannot run on ContextSwitch-v0"):
        compare_agents(path, envs="ContextSwitch-v0")


def test_saved_policy_includes_vec_normalize_statistics(compare_agents):
    sb3 = pytest.importorskip("stable_baselines3")
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    normalizer_class = vec_env.VecNormalize

    def train_normalized_ppo(env_factory, steps, seed):
        env = normalizer_class(bee_gym.make_sb3_vec_env(env_factory, 4, seed))
        return sb3.PPO("MlpPolicy", env, n_steps=16, learning_rate=0.01, seed=seed).learn(steps)

    env = "ContextSwitch-v0(means=(30,20),max_episode_steps=50)"
    trained = compare_agents(train_normalized_ppo, envs=env, steps=128, out="out")
    (path,) = Path("out/policies").glob("*.zip")
    assert compare_agents(str(path), envs=env).table.mean_return[0] == trained.table.mean_return[0]
