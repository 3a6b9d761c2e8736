"""Changing a field anywhere in a channel's tree, as ``--set`` and an include's `set` do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tetrasim.composition.tree import Node, Place, lineages, placed
from tetrasim.errors import ChannelError
from tetrasim.settings.drawn import is_draw
from tetrasim.settings.tables import given
from tetrasim.wording import first_of

Lineage = tuple[Place, ...]
_MOST_SHOWN = 30


def dotted(overrides: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Targets and values. Without quotes, TOML makes nested tables of ``codec.link.stolen = 0.1``."""

    def inside(target: str, table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in table.items():
            is_path = isinstance(value, dict) and not is_draw(value) and "type" not in value
            if is_path and value:
                yield from inside(f"{target}.{name}", value)
            else:
                yield f"{target}.{name}", value

    for target, value in overrides.items():
        if "." not in target and isinstance(value, dict) and value:
            yield from inside(target, value)
        else:
            yield target, value


def _spellings(name: str) -> set[str]:
    """``noise#2`` answers to that and to ``noise``, and the first of them to ``noise#1`` too."""
    name = name.lower()
    return {name, re.sub(r"#\d+$", "", name), f"{name}#1"}


def _names(place: Place) -> set[str]:
    return {place.node.handle.lower(), *_spellings(place.name.rpartition(".")[2])}


def _lies_in(lineage: Lineage, outer: Sequence[str]) -> bool:
    above = iter(lineage[:-1])  # shared by all the tests, so that they must hold in order
    return all(any(name in _names(place) for place in above) for name in outer)


def _matches(everything: list[Lineage], address: Sequence[str]) -> list[Lineage]:
    """By the whole name that `drawn` shows, or else by its last part, by type, or by file."""
    whole = ".".join(address)
    if found := [lineage for lineage in everything if whole in _spellings(lineage[-1].name)]:
        return found
    *outer, name = address
    within = [lineage for lineage in everything if _lies_in(lineage, outer)]
    named = [lineage for lineage in within if name in _names(lineage[-1])]
    stages = [lineage for lineage in named if lineage[-1].name]
    return stages or [lineage for lineage in within if lineage[-1].node.kind == name] or named


def _address(lineage: Lineage, everything: list[Lineage]) -> str:
    """The shortest way to mean just this place."""
    own = lineage[-1].name.rpartition(".")[2] or lineage[-1].node.handle
    outer = [place.node.handle for place in lineage[:-1] if "." not in place.node.handle]
    for name in (own, f"{own}#1"):
        for start in range(len(outer), -1, -1):
            address = [*outer[start:], name]
            if len(_matches(everything, [part.lower() for part in address])) == 1:
                return ".".join(address)
    return own


def _find(nodes: Sequence[Node], target: str) -> tuple[Node, list[str]]:
    """The node that the longest possible start of a target names, and the fields after that."""
    parts = target.strip().lower().split(".")
    everything = list(lineages(placed(nodes)))
    for length in range(len(parts) - 1, 0, -1):
        found = _matches(everything, parts[:length])
        if len(found) == 1:
            return found[0][-1].node, parts[length:]
        if found:
            choices = first_of([_address(lineage, everything) for lineage in found[:_MOST_SHOWN]])
            raise ChannelError(
                f"cannot set {target}: several stages match; give each a label, or write {choices}"
            )
    names = dict.fromkeys(lineage[-1].name for lineage in everything if lineage[-1].name)
    known = first_of(list(names), _MOST_SHOWN)
    raise ChannelError(f"cannot set {target}: write STAGE.FIELD with one of {known}")


def override(nodes: Sequence[Node], target: str, value: Any, folder: Path) -> tuple[Node, str]:
    """Set a field or, with None, remove it. Returns the node and its field that has changed."""
    node, fields = _find(nodes, target)
    table = node.table
    for field in fields[:-1]:
        table = table.setdefault(field, {})
        if not isinstance(table, dict) or is_draw(table):
            raise ChannelError(f"cannot set {target}: {field} is not a plain table; set it whole")
    if value is not None:
        table.update(given({fields[-1]: value}, folder))
    elif table.pop(fields[-1], None) is None:
        raise ChannelError(f"cannot remove {target}: it is not set")
    return node, fields[0]
