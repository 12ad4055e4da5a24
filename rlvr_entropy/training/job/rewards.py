"""Reward functions by the names that a recipe gives them."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import rlvr_verifiers
from rlvr_entropy.control.plugins import find_modules_in_working_folder
from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.errors import InputError

OVERLONG = "overlong_penalty"
_OURS = ("math_reward", "choice_reward", "answer_reward")
_TRLS = ("accuracy_reward", "reasoning_accuracy_reward", "think_format_reward")


def overlong_penalty(limit: int | None, buffer: int | None) -> Callable[..., Any]:
    """DAPO's: it falls from 0 to −1 over the last `buffer` tokens before the limit."""
    if limit is None:
        raise InputError(f"the reward {OVERLONG} needs a max_completion_length")
    buffer = max(limit // 5, 1) if buffer is None else buffer
    if not 0 < buffer <= limit:
        raise InputError(f"overlong_buffer must be from 1 to max_completion_length ({limit}), not {buffer}")
    penalty = import_module("trl.rewards").get_soft_overlong_punishment(limit, buffer)
    penalty.__name__ = OVERLONG
    return penalty


def reward_function(name: str) -> Callable[..., Any]:
    if name in _OURS:
        return getattr(rlvr_verifiers, name)
    if name == "last_number_reward":
        return last_number_reward
    if name in _TRLS:
        return getattr(import_module("trl.rewards"), name)
    module, _, function = name.rpartition(":")
    if not module:
        names = ", ".join((*_OURS, "last_number_reward", OVERLONG, *_TRLS))
        raise InputError(f"unknown reward {name!r}. Give module:function, or one of: {names}")
    find_modules_in_working_folder()
    try:
        found = getattr(import_module(module.removesuffix(".py").replace("/", ".")), function)
    except (ImportError, AttributeError, SyntaxError, TypeError) as error:
        raise InputError(
            f"cannot load the reward {name!r} from {os.getcwd()} or the environment: {error}"
        ) from error
    if not callable(found):
        raise InputError(f"the reward {name!r} is not a function")
    return found
