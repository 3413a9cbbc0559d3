"""Vertical federated regression on data frames or files. See docs/python.md."""

from .program import Error, InputError
from .run import NotConverged, Run, fit, load, train

__all__ = ["Error", "InputError", "NotConverged", "Run", "fit", "load", "train"]
