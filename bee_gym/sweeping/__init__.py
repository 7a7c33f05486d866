"""Evaluation of an agent, or of a trainer's hyperparameters, over a grid."""

from .api import sweep
from .result import Sweep, TrainedCell, TrainerSweep

__all__ = ["Sweep", "TrainedCell", "TrainerSweep", "sweep"]
