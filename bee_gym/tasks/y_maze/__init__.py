"""Delayed matching to a sample."""

from .dynamics import YMaze

__all__ = ["YMaze"]
