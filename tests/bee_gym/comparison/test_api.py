import runpy
from pathlib import Path

import pandas as pd
import pytest
from worker_trainers import OracleTrainer

import bee_gym
from bee_gym.cli import main
from bee_gym.comparison import repeat

EXAMPLE_PATH = Path(__file__).parents[3] / "examples" / "own_agent.py"
BLUE_ENV = "TwoFlowerBandit-v0(rewards=((8,2),),trials_per_day=5)"
YELLOW_ENV = "TwoFlowerBandit-v0(rewards=((2,8),),trials_per_day=5)"


def test_compare_runs_own_agent_example(capsys):
    runpy.run_path(str(EXAMPLE_PATH), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()[3:7]
    returns = {line.split()[0]: float(line.split()[2]) for line in lines}
    assert returns["impatient"] == pytest.approx(134.4, abs=2.5)  # It is win-stay/lose-shift.
    assert returns["patient"] > returns["impatient"]


def test_compare_rejects_env_id_as_first_argument():
    with pytest.raises(ValueError, match="takes agents first"):
        bee_gym.compare("TwoFlowerBandit-v0", ["random"])


def test_compare_writes_surrogate_escapes_as_utf8(compare_agents):
    label = "Zoë".encode().decode("ascii", "surrogateescape")

    def raise_os_error(observation):
        raise OSError(label)

    compare_agents({label: raise_os_error}, out="out")
    table = pd.read_csv("out/results.csv")
    assert (table.agent[0], table.error[0]) == ("Zoë", "OSError: Zoë")


def test_compare_reports_progress_without_training(compare_agents, capsys):
    compare_agents("random", envs="YMaze-v0", progress=True)
    expected = ["evaluating random on YMaze-v0", "computing the references of YMaze-v0"]
    assert capsys.readouterr().err.splitlines() == expected


def test_results_csv_has_columns_and_values_of_table(special_label_comparison):
    results = pd.read_csv(special_label_comparison.out / "results.csv")
    assert list(results)[:5] == ["env", "agent", "mean_return", "ci_low", "ci_high"]
    assert results.mean_return[0] == pytest.approx(special_label_comparison.table.mean_return[0])


def test_results_csv_escapes_formula_labels(special_label_comparison, special_labels):
    results = pd.read_csv(special_label_comparison.out / "results.csv")
    assert results.agent.tolist() == ["'=1+1", "'@bee", *special_labels[2:], "trained", "'-broken"]


def test_differences_csv_escapes_labels_but_not_negative_numbers(special_label_comparison):
    differences = pd.read_csv(special_label_comparison.out / "differences.csv")
    assert set(differences.env) == {"'+<i>$x"}
    assert differences.difference.min() < 0


def test_transfer_evaluates_policy_without_retraining(compare_agents):
    agents = {"trained": OracleTrainer, "yellow": lambda observation: 1}
    comparison = compare_agents(agents, envs={"blue": BLUE_ENV}, test_on={"swapped": YELLOW_ENV})
    table = comparison.table.set_index(["env", "agent"])
    assert table.mean_return.tolist() == [40, 10, 10, 40]
    assert table["rank"].tolist() == [1, 2, 2, 1]
    assert table.trained_on.tolist() == ["", "", "blue", "blue"]
    assert table.score["swapped", "trained"] < 0
    assert "swapped: transferred from blue" in str(comparison)


def test_repeat_includes_transfer_rows(compare_agents):
    compare_agents(lambda observation: 1, envs=BLUE_ENV, test_on=YELLOW_ENV, out="out")
    repeated = repeat("out")
    assert repeated.table.mean_return.tolist() == [10, 40]
    assert repeated.notes[-1] == "Every mean return equals the record's."


def test_transfer_keeps_agent_options_from_training_env():
    slow_env, fast_env = (f"ContextSwitch-v0(switch_prob={rate})" for rate in (0.01, 0.4))
    transfer = bee_gym.compare("bayes", slow_env, test_on=fast_env, episodes=50).table
    direct = bee_gym.compare(["bayes(switch_prob=0.01)", "bayes"], fast_env, episodes=50).table
    assert transfer.mean_return[1] == direct.mean_return[0] < direct.mean_return[1]


def test_transfer_failure_keeps_result_on_training_env(compare_agents):
    def divide_by_zero_on_reward_8(observation):
        return int(1 // (8 - int(observation[-1]))) * 0

    table = compare_agents(divide_by_zero_on_reward_8, envs=YELLOW_ENV, test_on=BLUE_ENV).table
    assert table.mean_return[0] == 10
    assert table.error[1].startswith("ZeroDivisionError")
    assert table["rank"].tolist() == [1, 0]


@pytest.mark.usefixtures("compare_agents")  # It disables the figures.
def test_compare_command_accepts_test_on(capsys):
    command = ["compare", BLUE_ENV, "--test-on", YELLOW_ENV, "--agents", "wsls", "--episodes", "2"]
    assert main(command) == 0
    assert "transferred from" in " ".join(capsys.readouterr().out.split())
