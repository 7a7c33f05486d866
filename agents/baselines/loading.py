"""Loading of a saved model, whose algorithm is inferred from the file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
lazy from stable_baselines3.common.save_util import load_from_zip_file
lazy from stable_baselines3.common.vec_env import VecNormalize

from bee_gym.errors import import_extra
from bee_gym.evaluation.seeding import preserve_global_generators
from bee_gym.execution.importing import append_cwd_to_path
from bee_gym.introspection import get_signature
from bee_gym.options import raise_invalid_value

from . import gru_policy, memory_policy


def load(
    path: str | os.PathLike[str],
    vec_normalize: str | os.PathLike[str] | VecNormalize | Literal[False] | None = None,
    memory: object = None,
) -> Any:
    """Load a model of Stable-Baselines3, sb3-contrib, memory-ppo or gru-ppo.

    A .zip contains pickles, which can execute code: load only files that you trust. A .npz contains
    only arrays, including its observation statistics.

    Args:
        path: The file that `model.save(path)` wrote.
        vec_normalize: The `VecNormalize` that the model was trained under, the file that it saved,
            or False if observations were not normalised. By default, the file is looked up where
            RL Zoo saves it.
        memory: For a .npz of memory-ppo with a memory of your own, that memory, in any form that
            `MemoryPPO` takes. By default, the class that the file names, if it is already imported.

    Returns:
        An instance of the algorithm that saved the file, or for a .npz a `MemoryPolicy` or a
        `GruPolicy`.

    Raises:
        ValueError: If the file is not a saved model, or needs a module that cannot be imported.
    """
    if Path(path).suffix == ".npz":
        if vec_normalize is not None:
            raise_invalid_value(
                "vec_normalize", "None for a .npz, which has its own statistics", vec_normalize
            )
        return _load_npz(path, memory)
    if memory is not None:
        raise_invalid_value("memory", "None for a Stable-Baselines3 model", memory)
    packages = [import_extra(name, "sb3") for name in ("stable_baselines3", "sb3_contrib")]
    append_cwd_to_path()  # The file may refer to the module of a user's network.
    try:
        attributes, _, _ = load_from_zip_file(Path(path), device="cpu")
    except ModuleNotFoundError as error:
        raise ValueError(
            f"{path} needs the module {error.name}, which was not found; install it, or put it in "
            "the working directory"
        ) from error
    if not attributes or "policy_class" not in attributes:
        raise ValueError(f"{path} is not a saved Stable-Baselines3 model: it has no policy_class")
    candidates = [getattr(package, name) for package in packages for name in package.__all__]
    with preserve_global_generators():  # Loading a model reseeds them.
        model = _infer_algorithm(attributes, candidates, path).load(Path(path), device="cpu")
    if vec_normalize is None:
        vec_normalize = _find_rl_zoo_statistics(Path(path).resolve())
    model.vec_normalize = vec_normalize
    return model


def _load_npz(path: str | os.PathLike[str], memory: object) -> memory_policy.RecurrentPolicy:
    try:
        with Path(path).open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
    except BadZipFile, ValueError:
        arrays = {}
    match str(arrays.get("format")):
        case memory_policy.FILE_FORMAT:
            return memory_policy.MemoryPolicy.from_arrays(arrays, memory, path)
        case gru_policy.FILE_FORMAT if memory in (None, "gru"):
            return gru_policy.GruPolicy.from_arrays(arrays)
        case gru_policy.FILE_FORMAT:
            raise ValueError(f"{path} was trained with memory=gru, got memory={memory!r}")
    raise ValueError(
        f"{path} is not a policy that memory-ppo or gru-ppo saved; expected a .npz with "
        f"format={memory_policy.FILE_FORMAT!r} or {gru_policy.FILE_FORMAT!r}"
    )


def _find_rl_zoo_statistics(model_path: Path) -> Path | None:
    """RL Zoo saves ID.zip, best_model.zip and rl_model_*.zip next to ID/vecnormalize.pkl."""
    paths = list(model_path.with_suffix("").glob("vecnormalize.pkl"))
    if model_path.stem == "best_model" or model_path.stem.startswith("rl_model_"):
        paths = paths or list(model_path.parent.glob("*/vecnormalize.pkl"))
    return paths[0] if len(paths) == 1 else None


def _infer_algorithm(
    attributes: Mapping[str, Any], candidates: Sequence[Any], path: str | os.PathLike[str]
) -> Any:
    """Match by policy class and then by constructor parameters, since the file omits the name."""

    def score_parameters(algorithm: type) -> int:
        return sum(1 if name in attributes else -1 for name in get_signature(algorithm).parameters)

    policy_class = attributes["policy_class"]
    for cls in policy_class.__mro__:
        algorithms = [
            candidate
            for candidate in candidates
            if cls in getattr(candidate, "policy_aliases", {}).values()
        ]
        if algorithms:
            return max(algorithms, key=score_parameters)
    raise ValueError(
        f"{path} has policy_class={policy_class.__name__}, which no algorithm of Stable-Baselines3 "
        "or sb3-contrib uses; load it with its algorithm's class, and pass the model"
    )
