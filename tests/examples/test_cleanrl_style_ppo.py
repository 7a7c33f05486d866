import pytest

from bee_gym.benchmarking import merge_jobs

torch = pytest.importorskip("torch")


@pytest.fixture
def train_and_merge(run_example, tmp_path, request):
    """Return a function that runs the example on a rung, and returns the merged result there."""
    thread_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(thread_count))

    def run_rung(env_id, steps):
        arguments = ["--env-id", env_id, "--steps", str(steps), "--out", str(tmp_path)]
        run_example("cleanrl_style_ppo.py", "--quick", *arguments)
        return merge_jobs(tmp_path).results["my-ppo"][env_id]

    return run_rung


def test_cleanrl_style_ppo_reports_steps_of_whole_rollouts(train_and_merge):
    rung = train_and_merge("BeeCredit1-v0", 3000)
    assert (rung.steps, rung.step_source) == ([2048], "self-reported")


def test_cleanrl_style_ppo_solves_first_memory_rung(train_and_merge):
    assert train_and_merge("BeeMemory1-v0", 40_000).by_seed[0] > 0.9
