"""A command replaces only a file that it wrote itself, and that has not changed since.

A WAV file or a list of words cannot say who wrote it. So each command notes a hash of its
outputs' paths, sizes and times in the user's data directory.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

import click

from tetrasim.errors import OutputError
from tetrasim.storage.files import AnyPath, protect_inputs, stamp, user_folder
from tetrasim.storage.stores import refuse_url

_OVERWRITE = "tetrasim.overwrite"


def overwrite(command: Callable[..., None]) -> Callable[..., None]:
    """The option of every command that calls `claim`."""
    return click.option(
        "--overwrite",
        is_flag=True,
        envvar="TETRASIM_OVERWRITE",
        expose_value=False,
        callback=lambda context, _, value: context.meta.update({_OVERWRITE: value}),
        help="Replace an output that this command did not write.",
    )(command)


def _mark(command: str, path: AnyPath) -> bytes | None:
    if not os.path.isfile(path):
        return None
    facts = command, os.path.realpath(path), stamp(path)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16].encode() + b"\n"


def claim(path: AnyPath, *inputs: Iterable[AnyPath | None]) -> None:
    """Before any work, refuse an output that is one of the inputs or is someone else's file."""
    if os.fspath(path) == "-":
        return
    refuse_url(path)
    protect_inputs(path, *inputs)
    context, marks = click.get_current_context(), user_folder() / "written.txt"
    command = context.command_path
    before = _mark(command, path)
    is_guarded = before and os.path.getsize(path) and not context.meta[_OVERWRITE]
    if before and is_guarded and not (marks.is_file() and before in marks.read_bytes()):
        raise OutputError(
            f"{path}: is there already, and not as `{command}` left it; "
            "name another output, or give --overwrite"
        )

    @context.call_on_close
    def note() -> None:
        with suppress(OSError):  # with nowhere to write, the next run needs --overwrite
            if (after := _mark(command, path)) and after != before:
                marks.parent.mkdir(parents=True, exist_ok=True)
                with open(marks, "ab") as file:
                    file.write(after)
