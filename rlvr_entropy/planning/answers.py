"""The same facts for a reader and for a program."""

import json
import math
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Answers:
    figures: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, line: str, **figures: Any) -> None:
        self.lines.append(line)
        self.figures |= figures

    def shown(self, as_json: bool) -> str:
        if as_json:
            return json.dumps(self.figures | {"notes": self.notes}, indent=2, allow_nan=False)
        return "\n".join([*self.lines, *self.notes])


def duration(hours: float) -> str:
    return f"{hours:,.1f} hours" if hours >= 1 else f"{math.ceil(60 * hours)} min"
