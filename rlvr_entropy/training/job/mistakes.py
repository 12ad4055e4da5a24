"""Finding all of a recipe's mistakes in one try."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rlvr_entropy.control import ControlError
from rlvr_entropy.errors import InputError

_BATCH_FIELDS = ("batch_size", "gradient_accumulation_steps", "steps_per_generation", "num_generations")


class Mistakes:
    def __init__(self) -> None:
        self.found: list[str] = []
        self.fields: set[str] = set()  # that were left out, so that the checks could go on

    @contextmanager
    def noting(self, *fields: str) -> Iterator[None]:
        """Bad input ends the block and no more. `fields` are the ones then at fault."""
        try:
            yield
        except (InputError, ControlError, OSError) as error:
            self.found.append(str(error))
            self.fields |= set(fields)

    def spare(self, *prefixes: str) -> bool:
        """Whether the fields that begin so are as the user gave them."""
        return not any(field.startswith(prefixes) for field in self.fields)

    def without_faulty(
        self, fields: dict[str, Any], build: Callable[[dict[str, Any]], Any]
    ) -> dict[str, Any]:
        """The fields that `build` accepts. It stops at its first error, so the cause is found by omission."""
        while error := _error(build, fields):
            self.found.append(error)
            # A field that the message names is the likeliest cause.
            for suspect in sorted(fields, key=lambda field: field not in str(error)):
                rest = {key: value for key, value in fields.items() if _topic(key) != _topic(suspect)}
                if _error(build, rest) != error:
                    break
            else:
                self.raise_any()
            self.fields |= fields.keys() - rest.keys()
            fields = rest
        return fields

    def raise_any(self) -> None:
        found = list(dict.fromkeys(self.found))
        if len(found) > 1:
            raise InputError("\n- ".join([f"{len(found)} mistakes:", *found]))
        if found:
            raise InputError(found[0])


def _error(build: Callable[[dict[str, Any]], Any], fields: dict[str, Any]) -> str | None:
    attempt = Mistakes()
    with attempt.noting():
        build(fields)
    return attempt.found[0] if attempt.found else None


def _topic(field: str) -> str:
    """Fields that depend on each other go together, or leaving one out would make a new mistake."""
    if field.startswith("entropy_") or field == "use_adaptive_entropy":
        return "control"
    return "batch" if field.endswith(_BATCH_FIELDS) else field
