"""Deep RL algorithms as trainers, with settings tuned for each environment.

PyTorch and JAX are imported only when a trainer is given an environment, or a model is loaded.
"""

from .jax_trainers import GruPPO, MemoryPPO
from .loading import load
from .memory_policy import MemoryPolicy
from .memory_protocol import Memory
from .trainers import A2C, DQN, PPO, RecurrentPPO, StackedPPO

__all__ = [
    "A2C",
    "DQN",
    "PPO",
    "GruPPO",
    "Memory",
    "MemoryPPO",
    "MemoryPolicy",
    "RecurrentPPO",
    "StackedPPO",
    "load",
]
