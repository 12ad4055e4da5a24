"""Control laws for entropy, on floats and on arrays of runs. NumPy only."""

from rlvr_entropy.control.aim import Sample
from rlvr_entropy.control.controller import Controller
from rlvr_entropy.control.law import ControlError, Law
from rlvr_entropy.control.registry import LAWS, make_controller

__all__ = ["LAWS", "ControlError", "Controller", "Law", "Sample", "make_controller"]
