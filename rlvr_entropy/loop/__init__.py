"""Entropy control for any training loop, on plain tensors. It never imports TRL."""

from rlvr_entropy.loop.actuators import Actuator
from rlvr_entropy.loop.entropy_loop import EntropyLoop
from rlvr_entropy.loop.settings import LoopSettings
from rlvr_entropy.loop.tokens import Tokens

__all__ = ["Actuator", "EntropyLoop", "LoopSettings", "Tokens"]
