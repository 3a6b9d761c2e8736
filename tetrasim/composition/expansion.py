"""Building a channel's tree: reading what it includes, and applying overrides on the way."""

import os
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tetrasim.composition.files import channel_file, read_stages
from tetrasim.composition.overrides import dotted, override
from tetrasim.composition.tree import INCLUDE, ONE_OF, OPTION, Node
from tetrasim.errors import ChannelError, naming
from tetrasim.settings.drawn import is_draw
from tetrasim.settings.tables import Settings, convert
from tetrasim.stages import STAGES
from tetrasim.storage.files import AnyPath

MAX_STAGES = 10_000
MAX_DEPTH = 16  # includes and one-ofs inside each other
_LABEL = re.compile(r"[\w -]+")
_DECIDE_THE_CHILDREN = ("type", "channel", "set", "stage", "option")


class Include(Settings, frozen=True, kw_only=True):
    """The stages of a preset or a file, with the overrides in `set`."""

    channel: str
    set: dict[str, Any] | None = None
    probability: Any = 1  # these two are checked with those of the stages
    per: Any = None


class OneOf(Settings, frozen=True, kw_only=True):
    """Exactly one of the options, drawn by their weights."""

    option: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    probability: Any = 1
    per: Any = None


class Option(Settings, frozen=True, kw_only=True):
    """A `channel`, or tables of its own under `stage`, or with neither the audio as it is."""

    weight: Annotated[float, Meta(ge=0, le=1e12)] = 1
    channel: str | None = None
    stage: list[Any] | None = None
    set: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.channel is not None and self.stage is not None:
            raise ChannelError("give channel or stage, not both; a stage can be an include")


_GROUPS: dict[str, Any] = {INCLUDE: Include, ONE_OF: OneOf, OPTION: Option}


def _check_heading(table: Any) -> None:
    if not isinstance(table, dict) or not isinstance(table.get("type"), str):
        raise ChannelError(f"needs a type, one of {', '.join([*STAGES, INCLUDE, ONE_OF])}")
    label = table.get("label", "none")
    if not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise ChannelError(f"label: use letters, digits and -, not {label!r}")


def _own_copy(table: dict[str, Any]) -> dict[str, Any]:
    """Tables in lists of stages and options are copied in their turn, within the limits."""
    return {name: v if name in ("stage", OPTION) else deepcopy(v) for name, v in table.items()}


class Expansion:
    """The making of one tree, which keeps count against the limits."""

    def __init__(self) -> None:
        self._count = 0
        self._depth = 0
        self._open_files: list[str] = []
        self._tables: dict[str, list[Any]] = {}

    def nodes(self, tables: Sequence[Any], folder: Path, what: str = "stage") -> list[Node]:
        """The nodes of one list of tables. Those that are nodes already are taken as they are."""
        nodes, names = list[Node](), set[str]()
        for number, table in enumerate(tables, 1):
            if isinstance(table, Node):
                nodes.append(table)
                continue
            self._count += 1
            if self._count > MAX_STAGES:
                raise ChannelError(f"more stages in all than the limit of {MAX_STAGES:,}")
            with naming(f"{what} {number}"):
                _check_heading(table)
                node = Node(_own_copy(table), folder)
                if node.label in names:
                    raise ChannelError(f"label: another {what} is already called {node.label}")
                if node.kind == OPTION and what != OPTION:
                    raise ChannelError("an option belongs in the list of a one-of")
            names.add(node.label or node.kind)
            self._fill(node, f"{what} {node.label or number}")
            nodes.append(node)
        return nodes

    def whole(self, source: AnyPath) -> Node:
        """A preset or a file, as one node."""
        node = Node({"type": INCLUDE, "channel": os.fspath(source)}, Path())
        self._read_into(node, channel_file(source))
        return node

    def apply(self, overrides: Mapping[str, Any], nodes: Sequence[Node], folder: Path) -> None:
        """Apply overrides, whose paths start at `folder`."""
        for target, value in dotted(overrides):
            node, field = override(nodes, target, value, folder)
            with naming(f"cannot set {target}"):
                _check_heading(node.table)
            if field in _DECIDE_THE_CHILDREN:
                self._fill(node, f"cannot set {target}")
            elif node.kind in _GROUPS:
                self._settings(node, f"cannot set {target}")

    def _settings(self, node: Node, place: str) -> Any:
        with naming(place):
            if is_draw(node.table.get("channel")):
                raise ChannelError("channel: cannot be drawn; make each an option of a one-of")
            return convert(node.fields, _GROUPS[node.kind], node.folder)

    def _fill(self, node: Node, place: str) -> None:
        node.children, node.file = [], None
        if node.kind not in _GROUPS:
            return
        settings = self._settings(node, place)
        self._depth += node.kind != OPTION
        if self._depth > MAX_DEPTH:
            raise ChannelError(f"includes and one-ofs are nested past the limit of {MAX_DEPTH}")
        if node.kind == ONE_OF:
            options = [option | {"type": OPTION} for option in self._untyped(settings.option)]
            node.children = self.nodes(options, node.folder, OPTION)
        elif settings.channel is None:
            node.children = self.nodes(settings.stage or [], node.folder)
        else:
            source = node.table["channel"]
            self._read_into(node, channel_file(source, getattr(source, "folder", node.folder)))
        if node.kind != ONE_OF:
            self.apply(settings.set or {}, node.children, node.folder)
        self._depth -= node.kind != OPTION

    @staticmethod
    def _untyped(options: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if any("type" in option for option in options):
            raise ChannelError("an option has no type; put its stages in a list, as stage = [...]")
        return options

    def _read_into(self, node: Node, path: Path) -> None:
        real = os.path.realpath(path)
        if real in self._open_files:
            raise ChannelError(f"{path.name} includes itself")
        if real not in self._tables:
            self._tables[real] = read_stages(path)
        self._open_files.append(real)
        node.file = path.absolute()
        with naming(node.table["channel"], ChannelError):
            node.children = self.nodes(self._tables[real], node.file.parent)
        self._open_files.pop()
