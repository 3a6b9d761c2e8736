"""Writes api.md from the docstrings: ``python docs/make_api.py``."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import tetrasim
from tetrasim import errors

PAGE = Path(__file__).with_name("api.md")
HEAD = """# Python API

These are the names in `tetrasim`. Anything else may change between releases. In the examples, `np` is
NumPy. `python docs/make_api.py` writes this page from the docstrings.
"""
_INTERNAL = {
    "run",
    "warm_up",
    "identities",
    "variant",
    "packages",
    "options",
    "resampled",
    "moments",
}
_TO_DEFINE = {"__call__", "_encode", "_decode"}
_SECTION = re.compile(r"^(Args|Attributes|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
_EXAMPLE = re.compile(r"^>>> (?:.+\n?)+", re.MULTILINE)


def _bullets(section: re.Match) -> str:
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", section[2], re.MULTILINE)
    verb = "Raises " if section[1] == "Raises" else ""
    return "".join(f"- {verb}`{name}`: {' '.join(text.split())}\n" for name, text in entries)


def _text(node: ast.AST) -> str:
    text = _SECTION.sub(_bullets, ast.get_docstring(node) or "")
    text = text.replace("``", "`").replace("  # doctest: +SKIP", "")
    return _EXAMPLE.sub(lambda example: f"```pycon\n{example[0].rstrip()}\n```\n", text).strip()


def _signature(name: str, node: ast.FunctionDef, returns: bool = True) -> str:
    result = ast.unparse(node.returns).strip("'")
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        line = f"{name}: {result}"
    else:
        arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
        arguments = arguments.replace("=", " = ").replace("'", '"')
        line = f"{name}({arguments}) -> {result}" if returns else f"{name}({arguments})"
    return f"```text\n{textwrap.fill(line, 100, subsequent_indent='    ')}\n```"


def _entry(name: str) -> list[str]:
    node = ast.parse(inspect.getsource(getattr(tetrasim, name))).body[0]
    if isinstance(node, ast.FunctionDef):
        return [f"## {name}", _signature(name, node), _text(node)]
    methods = {m.name: m for m in node.body if isinstance(m, ast.FunctionDef)}
    constructor = [_signature(name, methods["__init__"], False)] if "__init__" in methods else []
    parts = [f"## {name}", *constructor, _text(node)]
    for own, method in methods.items():
        is_public = own in _TO_DEFINE or not (own.startswith("_") or own in _INTERNAL)
        if is_public and ast.get_docstring(method):
            parts += [_signature(f"{name}.{own}", method), _text(method)]
    return parts


def page() -> str:
    parts = [part for name in tetrasim.__all__ for part in _entry(name)]
    kinds = [
        k for k in vars(errors).values() if isinstance(k, type) and k.__module__ == errors.__name__
    ]
    rows = [f"| `{kind.__name__}` | {kind.__doc__} |" for kind in kinds[1:]]
    parts.append("\n".join(["| in `tetrasim.errors` | meaning |", "| --- | --- |", *rows]))
    return "\n\n".join([HEAD.strip(), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
