import shlex
from pathlib import Path

import pandas as pd
import pytest

from bee_gym.cli import main
from bee_gym.cli import sweep as sweep_command
from bee_gym.evaluation.loading import parse_value

SOFTMAX_SWEEP_ARGUMENTS = [
    "sweep",
    "TwoFlowerBandit-v0",
    "--agent",
    "softmax",
    "--episodes",
    "4",
    "--out",
    ".",
]


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_sweep_command_parses_every_axis_syntax():
    grid = ["-g", "beta=0.1:10:3:log", "-g", "learning-rate=0:1:5", "-g", "utility=log,sqrt"]
    assert main([*SOFTMAX_SWEEP_ARGUMENTS, *grid]) == 0
    table = pd.read_csv("sweep.csv")
    assert table.beta.unique() == pytest.approx([0.1, 1, 10])
    assert table.learning_rate.unique().tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert table.utility.unique().tolist() == ["log", "sqrt"]


def test_sweep_command_keeps_existing_files():
    Path("sweep.png").write_bytes(b"original")
    assert main([*SOFTMAX_SWEEP_ARGUMENTS, "-g", "beta=1,2"]) == 0
    assert Path("sweep.png").read_bytes() == b"original"
    assert Path("sweep-2.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv("sweep-2.csv").beta.tolist() == [1, 2]


def test_sweep_command_reevaluates_best_cell(capsys):
    assert main([*SOFTMAX_SWEEP_ARGUMENTS, "-g", "beta=1,2"]) == 0
    assert "On new episodes it has mean return" in capsys.readouterr().out


def test_sweep_command_default_grid_excludes_fixed_options():
    assert main([*SOFTMAX_SWEEP_ARGUMENTS, "-a", "beta=2"]) == 0
    assert pd.read_csv("sweep.csv").columns[:2].tolist() == ["learning_rate", "mean_return"]


def test_sweep_command_counts_diverged_cells(capsys):
    arguments = ["PeaksForage-v0", "--agent", "td", "-g", "learning_rate=0.01,5", "--episodes", "8"]
    assert main(["sweep", *arguments]) == 0
    assert "Learning diverged in 1, which have no score." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-g", "beta=0:1"], "LOW:HIGH:COUNT"),
        (["-g", "beta=0:1:5:log"], "above 0"),
        (["-g", "beta=0:1:0"], "LOW:HIGH:COUNT"),
        (["-g", "beta=1,2", "--training-seeds", "2"], "applies only to a trainer"),
        (["-g", "beta=1,x"], "beta must be"),
        (["-g", "beta=1,2", "-a", "beta=1"], "cannot be a fixed option"),
        (
            ["-g", "beta=0:1:999999", "-g", "learning_rate=0:1:999999"],
            "cells = 999,998,000,001 exceeds the limit",
        ),
    ],
)
def test_sweep_command_reports_invalid_input_in_one_line(capsys, arguments, message):
    assert main([*SOFTMAX_SWEEP_ARGUMENTS, *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_sweep_command_uses_log_scale_for_wide_default_range():
    assert main(SOFTMAX_SWEEP_ARGUMENTS) == 0
    table = pd.read_csv("sweep.csv")
    assert table.beta.unique()[[0, 10, 20]] == pytest.approx([0.05, 1, 20])
    assert table.learning_rate.unique()[[0, 10, 20]] == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[32],[64,64]", [[32], [64, 64]]),
        ("[64,64],", [[64, 64]]),
        ("none,[64,64]", [None, [64, 64]]),
        ("gru,mine.py:Cell", ["gru", "mine.py:Cell"]),
        ("16:128:4:log", [16, 32, 64, 128]),
        ("1e-4:1e-3:3:log", [0.0001, 0.000316228, 0.001]),
    ],
)
def test_parse_axis_reads_hyperparameter_values(text, expected):
    values = sweep_command._parse_axis("name", parse_value(text), is_rounded=True)
    assert list(values) == expected


def test_sweep_command_prints_runnable_command_for_best_setting(capsys):
    Path("my trainer.py").write_text(
        "def train(env_factory, steps, seed, arm, layers):\n"
        "    action = ['blue', 'yellow'].index(arm) if layers == [4, 4] else None\n"
        "    return lambda observation: action\n"
    )
    env = "TwoFlowerBandit-v0(rewards=[(2, 8)], trials_per_day=3)"
    agent_arguments = ["--agent", "my trainer.py:train", "-a", "layers=[4,4]"]
    protocol = ["--episodes", "2", "--training-seeds", "1"]
    grid = ["-g", "arm=red,yellow", "--steps", "50"]
    assert main(["sweep", env, *agent_arguments, *grid, *protocol]) == 0
    output = capsys.readouterr().out
    assert "(red) failed: ValueError: " in output
    assert pd.read_csv("bee-gym-results/sweep.csv").mean_return.fillna(-1).tolist() == [-1, 24]
    program, *arguments = shlex.split(output.splitlines()[-1])
    assert (program, main([*arguments, *protocol])) == ("bee-gym", 0)
    table = pd.read_csv("bee-gym-results/results.csv")
    assert table[["mean_return", "budget"]].to_numpy().tolist() == [[24, 50]]


def test_sweep_command_prints_best_setting_of_each_env(capsys):
    grid = ["-g", "learning_rate=0,0.5", "-g", "env.trials_per_day=2,4", "-e", "rewards=[(2, 8)]"]
    protocol = ["--steps", "512", "--episodes", "2", "--training-seeds", "1"]
    assert main(["sweep", "TwoFlowerBandit-v0", "--agent", "tabular-q", *grid, *protocol]) == 0
    assert capsys.readouterr().out.splitlines()[-2:] == [
        f'  bee-gym compare "TwoFlowerBandit-v0(rewards=[(2, 8)],trials_per_day={trial_count})" '
        '--agents "tabular-q(learning_rate=0.5)" --steps 512'
        for trial_count in (4, 2)
    ]
