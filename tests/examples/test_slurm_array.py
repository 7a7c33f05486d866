import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the script needs a POSIX shell")

# Runs the tasks of an array as concurrent processes and waits for them, or runs a wrapped command.
FAKE_SBATCH = """#!/bin/bash
while [[ $1 == --* ]]; do
    case $1 in
        --array=*) range=${1#*=} ;;
        --wrap=*) exec bash -c "${1#*=}" ;;
    esac
    shift
done
for task_id in $(seq "${range%-*}" "${range#*-}"); do
    SLURM_ARRAY_TASK_ID=$task_id bash "$@" >&2 &
done
wait
echo 1234
"""
LADDER_SOURCE = """
from bee_gym.benchmarking import Ladder, Rung

ladder = Ladder("short", "Can it wait?", "delay", [Rung("1", "bee_gym.tasks:YMaze", {"delay": 1})])
"""


def test_slurm_array_gives_scores_of_single_run(examples_directory, tmp_path):
    (tmp_path / "sbatch").write_text(FAKE_SBATCH, encoding="utf-8")
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "my_ladder.py").write_text(LADDER_SOURCE, encoding="utf-8")
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "SLURM_ARRAY_TASK_ID": ""}
    options = ["--agents", "tabular-q", "--ladders", "my_ladder.py:ladder"]
    options += ["--steps", "100", "--training-seeds", "2"]
    for command in (
        ["bash", examples_directory / "slurm_array.sh", "job array", *options],
        ["bee-gym", "benchmark", *options, "--jobs", "1", "--out", "single"],
    ):
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
    assert len(list(tmp_path.glob("job array/jobs/*"))) == 2
    expected = (tmp_path / "single" / "benchmark.csv").read_bytes()
    assert (tmp_path / "job array" / "benchmark.csv").read_bytes() == expected
