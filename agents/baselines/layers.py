"""Dense layers, as functions that NumPy and JAX can both evaluate."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
lazy import jax

type Tensor = Any
"""A NumPy or JAX array."""

type PyTree = Any
"""Arrays in nested tuples, lists and dicts."""

type Dense = dict[str, Tensor]
"""A layer's `kernel`, indexed [input, output], and its `bias`."""


def split_key(key: Tensor, count: int) -> list[Tensor]:
    """Derive `count` keys from the JAX `key`. Unlike `jax.random.split`, this compiles once."""
    return [jax.random.fold_in(key, index) for index in range(count)]


def init_dense(key: Tensor, input_size: int, output_size: int, scale: float = 1.0) -> Dense:
    """Return a layer whose outputs have about `scale` times the deviation of its inputs.

    Args:
        key: A JAX key, which must not be traced.
        input_size: The number of inputs.
        output_size: The number of outputs.
        scale: Multiplies the kernel.
    """
    # JAX would compile its sampler again for each shape.
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    kernel = rng.normal(0, scale * input_size**-0.5, (input_size, output_size))
    return {"kernel": kernel.astype(np.float32), "bias": np.zeros(output_size, np.float32)}


def apply_dense(layer: Dense, inputs: Tensor) -> Tensor:
    """Apply `layer` to the last axis of `inputs`."""
    return inputs @ layer["kernel"] + layer["bias"]


def init_mlp(key: Tensor, sizes: Sequence[int], output_scale: float = 1.0) -> list[Dense]:
    """Return the layers of a multilayer perceptron.

    Args:
        key: A JAX key, which must not be traced.
        sizes: The number of inputs, followed by the width of each layer.
        output_scale: Multiplies the last kernel.
    """
    scales = [1.0] * (len(sizes) - 2) + [output_scale]
    return [
        init_dense(jax.random.fold_in(key, index), *shape, scales[index])
        for index, shape in enumerate(pairwise(sizes))
    ]


def apply_mlp(layers: Sequence[Dense], inputs: Tensor) -> Tensor:
    """Apply `layers` to `inputs`, with a ReLU between each two."""
    for layer in layers[:-1]:
        inputs = relu(apply_dense(layer, inputs))
    return apply_dense(layers[-1], inputs)


def relu(x: Tensor) -> Tensor:
    """Return the maximum of `x` and 0."""
    return x.__array_namespace__().where(x > 0, x, 0)


def sigmoid(x: Tensor) -> Tensor:
    """Return the logistic function of `x`. On a CPU, tanh is faster than exp and a division."""
    return 0.5 + 0.5 * x.__array_namespace__().tanh(0.5 * x)
