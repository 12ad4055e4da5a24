"""A user's own law or actuator, given as a class or named as `module:Class`."""

import os
import sys
from pkgutil import resolve_name
from typing import Any

from rlvr_entropy.control.law import ControlError

# A class that was passed as such may have no name to import it by.
_GIVEN: dict[str, type] = {}


def name_of(choice: Any) -> Any:
    """What configs, histories and checkpoints call a class. Anything else stays as it is."""
    if not isinstance(choice, type):
        return choice
    name = f"{choice.__module__}:{choice.__qualname__}"
    _GIVEN[name] = choice
    return name


def is_plugin(name: Any) -> bool:
    return isinstance(name, str) and ":" in name


def find_modules_in_working_folder() -> None:
    """For a module that a recipe names. An installed command does not look there by itself."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())


def load_plugin(name: str, base: type) -> Any:
    find_modules_in_working_folder()
    try:
        found = _GIVEN.get(name) or resolve_name(name)
    except Exception as error:  # importing runs the user's code, which can raise anything
        raise ControlError(
            f"cannot load {name!r} from {os.getcwd()} or the environment: {error!r}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        package = ".".join(base.__module__.split(".")[:2])
        raise ControlError(f"{name!r} must be a subclass of {package}.{base.__name__}")
    return found
