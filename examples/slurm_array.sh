#!/bin/bash
#SBATCH --job-name=bee-gym
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=01:00:00

# Run the benchmark as a Slurm job array, and merge the jobs when they have ended:
#
#     bash examples/slurm_array.sh OUTPUT_DIRECTORY --agents my_trainer.py:Mine [OPTION]...
#
# Run it where `bee-gym` is on the PATH and the nodes share the file system. It submits itself, with
# a task for each job. To repeat jobs that were killed or failed, run it again: the others are kept.
set -euo pipefail

output_directory=${1:?usage: slurm_array.sh OUTPUT_DIRECTORY [OPTION]...}
shift

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
    exec bee-gym benchmark "$@" --job "$SLURM_ARRAY_TASK_ID" --resume --out "$output_directory"
fi

job_count=$(bee-gym benchmark "$@" --list-jobs | wc -l)
array_id=$(sbatch --parsable --array="1-$((job_count))" "$0" "$output_directory" "$@")

# With afterany, the merge also runs if a task was killed, and then names the missing jobs.
printf -v merge_command 'bee-gym benchmark --merge %q --out %q' "$output_directory" "$output_directory"
sbatch --job-name=bee-gym-merge --dependency="afterany:${array_id%%;*}" --wrap="$merge_command"
