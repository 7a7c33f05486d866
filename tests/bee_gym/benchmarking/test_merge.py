"""Job arrays, and the merging of their files."""

import shutil

import gymnasium
import pandas as pd
import pytest

import bee_gym
from bee_gym.benchmarking import Ladder, list_jobs, merge_jobs, run_array_job, score_policy
from bee_gym.cli import main
from bee_gym.registry import CUSTOM_LADDERS

SELECTION = ["tabular-q", "random"], "memory"
OPTIONS = {"steps": 200, "training_seeds": 2, "episodes": 10}


def raise_key_error(observation):
    raise KeyError("weights")


@pytest.fixture(scope="module")
def array_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("array")
    for job in reversed(list_jobs(*SELECTION, **OPTIONS)):
        run_array_job(job.number, *SELECTION, **OPTIONS, out=directory)
    return directory


@pytest.fixture
def directory(array_directory, tmp_path):
    """A copy of the finished array, which a test may modify."""
    return shutil.copytree(array_directory, tmp_path / "array")


@pytest.fixture(scope="module")
def single_run(tmp_path_factory):
    return bee_gym.benchmark(*SELECTION, **OPTIONS, out=tmp_path_factory.mktemp("single"))


def find_job_file(directory, number):
    (path,) = directory.glob(f"jobs/job-{number}-*")
    return path


def test_list_jobs_has_job_for_each_training_seed(single_run):
    jobs = list_jobs(*SELECTION, **OPTIONS)
    seeds = single_run.results["tabular-q"]["BeeMemory1-v0"].training_seeds
    assert [job.number for job in jobs] == list(range(1, 13))
    assert [job.training_seed for job in jobs[:3]] == [*seeds, None]


def test_merged_files_equal_those_of_single_run(directory, single_run):
    assert main(["benchmark", "--merge", str(directory), "--out", str(directory)]) == 0
    for name in ("benchmark.csv", "transfer.csv", "differences.csv", "curves.csv"):
        assert (directory / name).read_bytes() == (single_run.out / name).read_bytes()


def test_merge_accepts_jobs_in_several_directories(directory, tmp_path, single_run):
    (tmp_path / "other" / "jobs").mkdir(parents=True)
    find_job_file(directory, 2).move_into(tmp_path / "other" / "jobs")
    result = merge_jobs([tmp_path / "other", directory])
    assert result.results == single_run.results


def test_merge_names_missing_jobs(directory):
    for number in (2, 4, 5):
        find_job_file(directory, number).unlink()
    message = r"3 of 12 jobs are missing: job 2 \(tabular-q on BeeMemory1-v0\).* N in 2,4-5$"
    with pytest.raises(ValueError, match=message):
        merge_jobs(directory)


def test_merge_names_repeated_job(directory, tmp_path):
    run_array_job(3, *SELECTION, **OPTIONS, out=tmp_path / "again")
    with pytest.raises(ValueError, match=r"job 3 \(random on BeeMemory1-v0\) is repeated.*again"):
        merge_jobs([directory, tmp_path / "again"])


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        (SELECTION[0], {"seed": 1}, "its protocol has seed=1, and the other jobs have seed=0"),
        (SELECTION[0], {"version": 1}, "its protocol has version=1"),
        ({"tabular-q": "tabular-q(learning_rate=0.5)"}, {}, "has that agent on memory"),
        ("matcher", {}, "it is from another run, which is incomplete"),
    ],
)
def test_merge_names_foreign_job(directory, agents, options, message):
    path = run_array_job(1, agents, "memory", **OPTIONS | options, out=directory)
    with pytest.raises(ValueError, match=f"^job 1 .*{path.name} is foreign: .*{message}"):
        merge_jobs(directory)


def test_merge_names_truncated_file(directory):
    path = find_job_file(directory, 1)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match=f"{path.name} is not a valid job file"):
        merge_jobs(directory)


def test_merge_rejects_directory_without_jobs(directory, tmp_path):
    with pytest.raises(ValueError, match="absent contains no jobs"):
        merge_jobs([directory, tmp_path / "absent"])


def test_merge_combines_single_run_with_scored_policies(single_run, tmp_path):
    for seed in range(3):
        options = {"training_seed": seed, "steps": 150, "budget": 200, "episodes": 10}
        score_policy("matcher", "BeeMemory1-v0", label="mine", **options, out=tmp_path)
    result = merge_jobs([single_run.out, tmp_path])
    assert result.results["tabular-q"] == single_run.results["tabular-q"]
    assert result.results["mine"]["BeeMemory1-v0"].by_seed == [1, 1, 1]
    assert "mine has no score on memory 2/3/4: no policy was scored." in result.notes


def test_merge_needs_no_definition_of_custom_ladder(custom_ladder, tmp_path):
    expected = bee_gym.benchmark("random", custom_ladder)
    for number in (1, 2):
        run_array_job(number, "random", custom_ladder, out=tmp_path)
    for env_id in CUSTOM_LADDERS.pop("silence").ids:
        del gymnasium.registry[env_id]
    result = merge_jobs(tmp_path)
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert result.custom_ladders == ["silence"]


def test_merge_rejects_two_definitions_of_custom_ladder(custom_ladder, tmp_path):
    for agent, rung in zip(("random", "matcher"), custom_ladder.rungs, strict=True):
        run_array_job(1, agent, Ladder("silence", "", "", [rung]), out=tmp_path)
    with pytest.raises(ValueError, match="is foreign: its custom ladder 'silence' differs"):
        merge_jobs(tmp_path)


def test_failed_array_job_raises_and_merges_as_failure(custom_ladder, tmp_path):
    ladder = Ladder("silence", "", "", custom_ladder.rungs[:1])
    with pytest.raises(ChildProcessError, match=r"job 1 \(a on BeeSilence1-v0\) failed: KeyError"):
        run_array_job(1, {"a": raise_key_error}, ladder, out=tmp_path)
    assert merge_jobs(tmp_path).missing == {"a": {"BeeSilence1-v0": "failed with KeyError"}}


def test_array_job_resumes_without_running(directory):
    expected = find_job_file(directory, 1).stat().st_ino
    path = run_array_job(1, *SELECTION, **OPTIONS, out=directory, resume=True)
    assert path.stat().st_ino == expected


def test_benchmark_command_lists_one_job_per_line(capsys):
    command = ["benchmark", "--agents", "tabular-q", "--benchmark-version", "1", "--list-jobs"]
    assert main([*command, "--ladders", "memory"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4 * 3
    assert lines[-1].split()[:3] == ["12", "tabular-q", "BeeMemory4-v0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--merge", "--merge requires one or more directories"),
        ("--merge runs --quick", "--merge and --quick are mutually exclusive"),
        ("runs", "a directory needs --merge"),
        ("--list-jobs --job 1", "--list-jobs and --job are mutually exclusive"),
        ("--job 1 --jobs 2", "--job and --jobs are mutually exclusive"),
        ("--agents random --ladders memory --job 5", "from 1 to 4, got 5"),
    ],
)
def test_benchmark_command_rejects_invalid_job_options(arguments, message, capsys):
    assert main(["benchmark", *arguments.split()]) != 0
    assert message in " ".join(capsys.readouterr().err.split())
