"""`score_policy`, which enters a policy that was trained elsewhere in the benchmark."""

import math
import os
import re
import warnings
from pathlib import Path

import numpy as np

from bee_gym.ceilings.scale import LATEST_VERSION
from bee_gym.comparison.jobs import measure_policy, measure_transfer
from bee_gym.comparison.storage import get_library_versions
from bee_gym.evaluation.loading import normalize_agent
from bee_gym.evaluation.seeding import limit_torch_threads
from bee_gym.evaluation.training import TrainerAdapter
from bee_gym.options import non_negative_integer, positive_integer, raise_invalid_value
from bee_gym.registry import CUSTOM_LADDERS

from .job_files import JobFile, SavedJob, get_custom_scale, hash_identity
from .protocol import make_protocol
from .summary import READS_REWARDS_REASON


def score_policy(
    policy: object,
    env_id: str,
    *,
    label: str,
    training_seed: int,
    steps: int,
    out: str | os.PathLike[str] | None = None,
    version: int = LATEST_VERSION,
    quick: bool = False,
    budget: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> float:
    """Evaluate a policy that you trained on one rung, and save it as a job for `merge_jobs`.

    It runs in this process, on the episodes that `benchmark` uses, and on the next rung if the
    ladder has transfer. Any number of processes may write to one directory at once.

    Args:
        policy: Anything that `run` accepts, such as an object with `predict`, or a function.
        env_id: The rung on which it was trained, such as `"BeeMemory1-v0"`.
        label: The agent's name in the tables, which is the same for all of its rungs and seeds.
        training_seed: The seed of this training run. Another call with the same `label`, `env_id`
            and `training_seed` replaces this one.
        steps: The environment steps that training took. Reports mark them as self-reported.
        out: The directory in whose subdirectory `jobs` to save the result, or None to save nothing.
        version: The version of the benchmark.
        quick: Whether to use the quick protocol instead of the full one.
        budget: The training budget of a custom protocol: `steps` in `benchmark`.
        episodes: The number of evaluation episodes of a custom protocol.
        seed: Determines the episodes. Use another one, which makes a custom protocol, for tuning.

    Returns:
        The score, which is 0 at chance and 1 at the ceiling. It is NaN, with a warning, if `steps`
        exceeds the budget too far or the policy reads rewards that reveal the hidden state.
    """
    if budget is not None:
        positive_integer("budget", budget)
    protocol = make_protocol(
        version=version, quick=quick, steps=budget, episodes=episodes, seed=seed
    )
    if not (isinstance(label, str) and label.strip()):
        raise_invalid_value("label", "a non-empty string", label)
    training_seed = non_negative_integer("training_seed", training_seed)
    steps = non_negative_integer("steps", steps)
    ladders = [
        ladder for ladder in (*protocol.ladders, *CUSTOM_LADDERS.values()) if env_id in ladder.ids
    ]
    if not ladders:
        first_id, *_, last_id = protocol.rung_ids
        expected = (
            f"a rung of version {version}, {first_id} to {last_id}, or of a registered ladder"
        )
        raise_invalid_value("env_id", expected, env_id)
    evaluations = protocol.make_rung_evaluations(ladders)
    evaluation = evaluations[env_id]
    actor = normalize_agent(policy)
    if isinstance(actor, TrainerAdapter):
        raise ValueError("policy must be a trained policy, got a trainer; pass that to benchmark")

    with limit_torch_threads():
        actor = actor.bind_env(evaluation.env)
        outcome = measure_policy(actor, evaluation)
        outcome.steps, outcome.step_source = steps, "self-reported"
        outcome.tests = measure_transfer(actor, evaluation, outcome)
    mean_return = float(np.mean(outcome.returns))
    outcome.learning_curve = [(steps, mean_return)]
    if out is not None:
        job = SavedJob(None, label, env_id, training_seed, None, outcome)
        custom_scale = get_custom_scale(protocol, evaluations)
        words = re.findall(r"[A-Za-z0-9]+", f"{label[:40]} {env_id[:40]} {training_seed}")
        name = "-".join([*words, hash_identity([label, env_id, protocol.options])])
        job_file = JobFile(protocol, ladders, custom_scale, None, [job], get_library_versions())
        job_file.write(Path(out).expanduser().absolute(), name)

    if steps > protocol.max_steps:
        reason = f"steps={steps:,} exceeds the limit of {protocol.max_steps:,}"
    elif outcome.reads_rewards and not evaluation.scores_reward_readers:
        reason = f"it {READS_REWARDS_REASON}"
    else:
        scale = evaluation.references
        assert scale
        ceiling = scale.reward_reader if outcome.reads_rewards else scale.observer
        return (mean_return - scale.chance.value) / (ceiling.value - scale.chance.value)
    warnings.warn(f"{label} has no score on {env_id}: {reason}", stacklevel=2)
    return math.nan
