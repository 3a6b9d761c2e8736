"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class _Place(click.Path):
    """A path or, for a corpus, a URL, which `url_of` finds again in it."""

    def __init__(self, *, may_be_url: bool) -> None:
        super().__init__(path_type=Path)
        self._may_be_url = may_be_url

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if ":/" in str(value):
            from tetrasim.storage.stores import refuse_url, url_of

            (url_of if self._may_be_url else refuse_url)(value)
        return super().convert(value, param, ctx)


PATH, SOURCE = _Place(may_be_url=False), _Place(may_be_url=True)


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
language = click.option("--language", metavar="NAME", help="For Whisper, which otherwise guesses.")
device = click.option("--device", metavar="cpu|cuda:0", help="[default: a GPU if there is one]")
audio_channel = click.option(
    "--audio-channel",
    type=click.IntRange(0),
    metavar="N",
    help="Take this channel of the audio, counted from 0, instead of mixing down.",
)


def channel_with_default(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The options that select a channel: `channel`, `overrides` and `seed`."""
    overrides = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="STAGE.FIELD=VALUE",
        callback=_overrides,
        help="Override a field of the channel. May be repeated.",
    )
    name = click.option(
        "-c",
        "--channel",
        multiple=True,
        default=[default],
        help="A preset or a channel file. Several run in order.",
    )
    return lambda command: name(overrides(seed(command)))


channel = channel_with_default("tetra")


def _columns(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write ROLE=NAME, such as text=caption, not {malformed[0]!r}")
    return {role.strip().lower(): name for role, _, name in (p.partition("=") for p in pairs)}


raw_rate = click.option(
    "--raw-rate",
    type=click.IntRange(1000, 384_000),
    metavar="HZ",
    help="The rate of .raw and .pcm files: 16-bit mono samples without a header.",
)
column = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    callback=_columns,
    help="A table's column of audio, text, id, speaker, start, end, duration or channel.",
)
_root = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where a listing's relative paths start.",
)
_allow_shell = click.option(
    "--allow-shell", is_flag=True, help="Run any command that a listing names."
)
_allow_urls = click.option("--allow-urls", is_flag=True, help="Fetch any URL that a listing names.")


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """The options for reading a corpus, which the command gets together as `reading`."""

    @functools.wraps(command)
    def bundled(**arguments: Any) -> None:
        from tetrasim.corpus.reading import Reading

        command(reading=Reading(*map(arguments.pop, Reading._fields)), **arguments)

    return column(_root(audio_channel(raw_rate(_allow_shell(_allow_urls(bundled))))))
