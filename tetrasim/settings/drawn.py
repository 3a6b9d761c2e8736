"""Values that are drawn for each utterance: ``{uniform = [a, b]}`` and ``{choice = [...]}``.

A *tree* is what TOML gives: tables, lists and plain values, with such draws anywhere in it.
"""

import functools
import itertools
import math
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from tetrasim.errors import SettingError

Fraction = Callable[[str], float]  # a random number in [0, 1) for a dotted path
Drawer = Callable[[Fraction, dict[str, Any]], Any]

_BRANCHES = (dict, list)
_MAX_DEPTH = 16
_MAX_COMBINATIONS = 256


def is_draw(tree: Any) -> bool:
    """Whether a value is yet to be drawn."""
    return isinstance(tree, dict) and ("uniform" in tree or "choice" in tree)


def _join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def extremes(tree: Any, path: str = "") -> list[Any]:
    """Check the draws in a tree, and return trees without draws that cover their range.

    Those are all combinations of choices and ends of ranges or, where there are too many,
    enough for each choice and end to appear once.
    """
    if path.count(".") > _MAX_DEPTH:
        raise SettingError(f"{path.partition('.')[0]}: nested too deeply")
    if isinstance(tree, float) and not math.isfinite(tree):
        raise SettingError(f"{path}: {tree} is not a finite number")
    if is_draw(tree):
        return _extremes_of_draw(tree, path)
    if not isinstance(tree, _BRANCHES):
        return [tree]

    names = list(tree) if isinstance(tree, dict) else range(len(tree))
    options = [extremes(tree[name], _join(path, name)) for name in names]
    combinations: Any = itertools.product(*options)
    if math.prod(map(len, options)) > _MAX_COMBINATIONS:
        longest = max(map(len, options))
        combinations = itertools.islice(zip(*map(itertools.cycle, options), strict=False), longest)
    if isinstance(tree, list):
        return [list(values) for values in combinations]
    return [dict(zip(names, values, strict=True)) for values in combinations]


def _extremes_of_draw(draw: dict[str, Any], path: str) -> list[Any]:
    kind, values = next(iter(draw.items()))
    if len(draw) > 1:
        raise SettingError(f"{path}: uniform or choice must be alone in its table")
    if kind == "choice":
        if not isinstance(values, list) or not values:
            raise SettingError(f"{path}: choice needs a list of values, not {values!r}")
        return [tree for i, value in enumerate(values) for tree in extremes(value, _join(path, i))]
    is_pair = isinstance(values, list) and len(values) == 2
    if not is_pair or any(type(end) not in (int, float) for end in values) or values[0] > values[1]:
        raise SettingError(f"{path}: uniform needs two numbers, the lower first, not {values!r}")
    return extremes(values, path)[0]


@functools.cache
def _alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or the one type, without their constraints."""
    if get_origin(kind) is Annotated:
        return _alternatives(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return tuple(member for option in get_args(kind) for member in _alternatives(option))
    return (kind,)


@functools.cache
def _kind_under(kind: Any, name: str | int, tag: str | None) -> Any:
    """The type of a field or an element. `tag` is the table's `type`, which chooses from a union."""
    for option in _alternatives(kind):
        origin, arguments = get_origin(option), get_args(option)
        if isinstance(name, int):
            if origin is list or (origin is tuple and arguments[-1] is ...):
                return arguments[0]
            if origin is tuple:
                return arguments[name]
        elif origin is dict:
            return arguments[1]
        elif hasattr(option, "__struct_config__") and option.__struct_config__.tag in (None, tag):
            return get_type_hints(option).get(name, Any)
    return Any


def drawer(tree: Any, kind: Any, path: str = "") -> Drawer:
    """A function that gives the tree with a value for each draw, and notes those under their paths.

    `kind` is the type that the tree will be converted to. Where that has whole numbers only, a
    range gives one, with both ends included. All that can be is worked out here, and not in each call.
    """
    if not isinstance(tree, _BRANCHES):
        return lambda fraction, drawn: tree
    if not is_draw(tree):
        return _branch_drawer(tree, kind, path)
    assert isinstance(tree, dict)
    if "choice" in tree:
        return _choice_drawer(tree["choice"], kind, path)
    return _range_drawer(tree["uniform"], kind, path)


def _branch_drawer(tree: Any, kind: Any, path: str) -> Drawer:
    is_table = isinstance(tree, dict)
    names = [n for n in (tree if is_table else range(len(tree))) if isinstance(tree[n], _BRANCHES)]
    draw_tag = drawer(tree.get("type") if is_table else None, str, _join(path, "type"))

    @functools.cache
    def inner(tag: str | None) -> list[tuple[Any, Drawer]]:
        return [(n, drawer(tree[n], _kind_under(kind, n, tag), _join(path, n))) for n in names]

    def draw_branches(fraction: Fraction, drawn: dict[str, Any]) -> Any:
        result = tree.copy()
        for name, draw in inner(draw_tag(fraction, drawn)) if names else ():
            result[name] = draw(fraction, drawn)
        return result

    return draw_branches


def _choice_drawer(options: list[Any], kind: Any, path: str) -> Drawer:
    drawers = [drawer(option, kind, path) for option in options]

    def draw_choice(fraction: Fraction, drawn: dict[str, Any]) -> Any:
        draw = drawers[int(fraction(path) * len(drawers))]
        drawn[path] = draw(lambda inner: fraction(inner + "?"), {})
        return drawn[path]

    return draw_choice


def _range_drawer(ends: list[float], kind: Any, path: str) -> Drawer:
    low, high = ends
    is_whole = int in _alternatives(kind) and float not in _alternatives(kind)

    def draw_number(fraction: Fraction, drawn: dict[str, Any]) -> float:
        share = fraction(path)
        drawn[path] = low + (int(share * (high - low + 1)) if is_whole else share * (high - low))
        return drawn[path]

    return draw_number
