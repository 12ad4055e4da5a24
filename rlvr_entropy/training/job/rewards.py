"""Reward functions by the names that a recipe gives them."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import rlvr_verifiers
from rlvr_entropy.control.plugins import find_modules_in_working_folder
from rlvr_entropy.data.tasks import last_number_reward
from rlvr_entropy.errors import InputError

_OURS = ("math_reward", "choice_reward", "answer_reward")
_TRLS = ("accuracy_reward", "reasoning_accuracy_reward", "think_format_reward")


def reward_function(name: str) -> Callable[..., Any]:
    if name in _OURS:
        return getattr(rlvr_verifiers, name)
    if name == "last_number_reward":
        return last_number_reward
    if name in _TRLS:
        return getattr(import_module("trl.rewards"), name)
    module, _, function = name.rpartition(":")
    if not module:
        names = ", ".join((*_OURS, "last_number_reward", *_TRLS))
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
