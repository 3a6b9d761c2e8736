"""A channel as a tree of tables, and the name that each place in it has.

Names select random numbers. An include without a label adds nothing to them, and neither does an
option of a one-of, so a channel sounds the same inside another as it does alone.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.settings.names import plain

INCLUDE, ONE_OF, OPTION = "include", "one-of", "option"


@dataclass
class Node:
    """A stage, an include, a one-of or one of its options. Paths in `table` start at `folder`."""

    table: dict[str, Any]
    folder: Path
    children: list["Node"] = field(default_factory=list)
    file: Path | None = None  # that the children were read from

    @property
    def kind(self) -> str:
        return plain(self.table["type"])

    @property
    def label(self) -> str | None:
        return self.table.get("label")

    @property
    def handle(self) -> str:
        """What a user would call it."""
        return self.label or (self.file.stem if self.file else self.kind)

    @property
    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.table.items() if name not in ("type", "label")}

    @property
    def needs_name(self) -> bool:
        if self.kind == INCLUDE:
            return bool(self.label) or "probability" in self.table
        return self.kind != OPTION


class Place(NamedTuple):
    """A node with its name, such as ``noise#2`` or ``radio.codec``, and the places inside it."""

    node: Node
    name: str
    inner: list["Place"]


def placed(
    nodes: Sequence[Node], taken: Counter[str] | None = None, prefix: str = ""
) -> list[Place]:
    """Name each node by its label or else its type, with a number from the second of a name."""
    taken = Counter() if taken is None else taken
    places = []
    for node in nodes:
        name = ""
        if node.needs_name:
            base = node.label or node.kind
            taken[base] += 1
            name = prefix + (base if taken[base] == 1 else f"{base}#{taken[base]}")
        if node.kind == ONE_OF:  # only one option runs, so they may all use the same names
            before, inner = taken.copy(), []
            for option in node.children:
                inner += placed([option], after := before.copy(), prefix)
                taken |= after
        elif node.kind == INCLUDE and node.label:
            inner = placed(node.children, Counter(), f"{name}.")
        else:
            inner = placed(node.children, taken, prefix)
        places.append(Place(node, name, inner))
    return places


def lineages(places: Sequence[Place], above: tuple[Place, ...] = ()) -> Iterator[tuple[Place, ...]]:
    """For each place in the tree, those that it lies in and then itself."""
    for place in places:
        yield (lineage := (*above, place))
        yield from lineages(place.inner, lineage)
