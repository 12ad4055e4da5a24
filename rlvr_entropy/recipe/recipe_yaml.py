"""YAML as recipes mean it: version 1.2's scalars, so `2e-5` is a number and `no` is a word."""

import math
import re
from typing import Any, ClassVar

import yaml

from rlvr_entropy.errors import InputError

MAX_DEPTH = 20
MAX_VALUES = 20_000

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*(_[0-9]+)*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)",
}
_RESOLVERS = [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({form})\Z")) for tag, form in _SCALARS.items()]


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict] = {None: _RESOLVERS}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise InputError(f"{key.value} is set again on line {key.start_mark.line + 1}; keep one")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    # Quotes whatever either version of YAML would read as something other than text.
    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        **yaml.SafeDumper.yaml_implicit_resolvers,
        None: _RESOLVERS,
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def load(text: str, source: str) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def dump(fields: dict[str, Any]) -> str:
    return yaml.dump(fields, Dumper=_Dumper, sort_keys=False, width=110)


def parse_word(word: str, source: str) -> Any:
    """A command-line value. Text stays as typed: a prompt may hold `: ` or `#`."""
    if word and any(form.match(word) for _, form in _RESOLVERS):
        return load(word, source)
    if word[:1] + word[-1:] in ("[]", "{}", '""', "''") and len(word) > 1:
        return load(word, source)
    return word


def dump_word(value: Any) -> str:
    """The command-line word that `parse_word` reads as `value`."""
    if isinstance(value, str) and re.fullmatch(r"[a-z]\w*", value) and parse_word(value, "") == value:
        return value
    style = '"' if isinstance(value, str) else None
    listed = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, default_style=style, width=math.inf)
    return listed.strip()[1:-1]


def _check_size(text: str) -> None:
    """Count values with aliases expanded, before anything is built."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        if tag := getattr(event, "tag", None):
            raise InputError(f"the YAML tag {tag} is not read; write a plain value")
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} holds itself")
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        count += 1
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            raise InputError(f"a recipe holds at most {MAX_VALUES:,} values, nested {MAX_DEPTH} deep")
