"""For what a library offers no setting or argument for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def overriding(target: Any, **attributes: Any) -> Iterator[None]:
    """Give `target` other attributes until the block ends."""
    before = {name: getattr(target, name) for name in attributes}
    inherited = attributes.keys() - vars(target).keys()
    vars(target).update(attributes)
    try:
        yield
    finally:
        vars(target).update(before)
        for name in inherited:
            del vars(target)[name]
