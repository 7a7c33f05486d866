"""A benchmark of ladders: tasks at increasing difficulty, each scored against its optimum."""

from bee_gym.registry import Ladder, Rung, register_ladder

lazy from .api import benchmark
lazy from .job_arrays import ArrayJob, list_jobs, run_array_job
lazy from .merge import merge_jobs
lazy from .outputs import Benchmark
lazy from .scoring import score_policy

__all__ = [
    "ArrayJob",
    "Benchmark",
    "Ladder",
    "Rung",
    "benchmark",
    "list_jobs",
    "merge_jobs",
    "register_ladder",
    "run_array_job",
    "score_policy",
]
