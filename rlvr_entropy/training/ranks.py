"""Keeping ranks in step where one of them could fail or decide alone. Every rank must make each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object

from rlvr_entropy.errors import InputError

T = TypeVar("T")


@contextmanager
def raise_on_all_ranks() -> Iterator[None]:
    """Wait for all ranks at the block's end, and raise on all if bad input or the disk failed any.

    The block must hold no collective call, which a rank that has failed would skip.
    """
    failure: InputError | OSError | None = None
    try:
        yield
    except (InputError, OSError) as error:
        failure = error
    reports = gather_object([failure and (isinstance(failure, InputError), str(failure))])
    if failure is not None:
        raise failure
    for is_input, message in filter(None, reports):
        raise InputError(message) if is_input else OSError(message)


def from_main(decide: Callable[[], T]) -> T:
    """The main rank's answer. On a network file system, nodes can see different files for a while."""
    with raise_on_all_ranks():
        answer = [decide()] if PartialState().is_main_process else []
    return gather_object(answer)[0]


def on_any_rank(condition: bool) -> bool:
    return any(gather_object([condition]))
