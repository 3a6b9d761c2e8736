"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


def _overrides(_: click.Context, __: click.Parameter, settings: tuple[str, ...]) -> dict[str, Any]:
    import tomllib

    overrides: dict[str, Any] = {}
    for setting in settings:
        target, equals, text = setting.partition("=")
        if not equals:
            raise click.BadParameter(f"write STAGE.FIELD=VALUE, not {setting!r}")
        try:
            overrides[target] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            overrides[target] = text.strip() or None  # text needs no quotes; nothing removes
    return overrides


seed = click.option("--seed", type=int, default=0, help="Selects everything that is random.")
rate = click.option("--rate", type=int, metavar="HZ", help="Resample the output, e.g. to 16000.")
jobs = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Processes [default: all cores]"
)
audio_channel = click.option(
    "--audio-channel",
    type=click.IntRange(0),
    metavar="N",
    help="Take this channel of the audio, counted from 0, instead of mixing down.",
)


def channel(command: Callable[..., None]) -> Callable[..., None]:
    """The options that select a channel: `channel`, `overrides` and `seed`."""
    overrides = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="STAGE.FIELD=VALUE",
        callback=_overrides,
        help="Override a field of the channel. May be repeated.",
    )
    name = click.option("-c", "--channel", default="tetra", help="A preset or a channel file.")
    return name(overrides(seed(command)))
