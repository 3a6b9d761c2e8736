"""The command that tries out each codec and optional part."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import click

from tetrasim.errors import NotInstalledError, TetrasimError, describe

# Optional parts that are Python packages alone: what to import, and how to get it.
_PACKAGES: dict[str, tuple[list[str], str]] = {
    "PyAV": (["av"], "pip install av"),
    "dask": (["distributed"], 'pip install "dask[distributed]" (the extra dask)'),
    "neural": (["accelerate", "transformers"], 'pip install ".[neural]" in the tetrasim folder'),
    "shards": (["pyarrow", "s3fs"], 'pip install ".[shards]" in the tetrasim folder'),
    "ctc": (["torch", "transformers", "kenlm"], 'pip install ".[ctc]" in the tetrasim folder'),
}


def _try_stage(table: dict[str, Any]) -> None:
    """Send speech through a stage, and check that its loudness rises and falls as before."""
    import numpy as np

    from tetrasim.audio.reading import DEMO_CLIP, read_audio
    from tetrasim.channel import Channel

    x = read_audio(DEMO_CLIP, 8000)[0][:16000]
    y = Channel([table]).at_rate(8000)(x, 8000)
    envelopes = [z.reshape(-1, 400).std(axis=1) for z in (x, y)]
    if not (envelopes[1].any() and np.corrcoef(envelopes)[0, 1] > 0.8):
        raise NotInstalledError("it runs, but speech does not survive it; install it again")


def _try_import(modules: list[str], install: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except Exception as error:  # a broken install can raise anything
        raise NotInstalledError(f"{describe(error)}; {install}") from None


def _trials() -> Iterator[tuple[str, Callable[[], None]]]:
    from tetrasim.codecs import CODECS, ENTRY_POINTS
    from tetrasim.settings.names import plugins

    names = *CODECS, *plugins(ENTRY_POINTS)
    tables: dict[str, Any] = {name: {"type": "codec", "name": name} for name in names}
    tables["ETSI's codebooks"] = {"type": "codec", "codebooks": "etsi"}
    tables["sox"] = {"type": "sox", "effects": ["highpass 100"]}
    for name, table in tables.items():
        yield name, functools.partial(_try_stage, table)
    for name, (modules, install) in _PACKAGES.items():
        yield name, functools.partial(_try_import, modules, install)


@click.command()
def doctor() -> None:
    """Try each codec and extra. Say how to install what is missing."""
    click.echo(f"{'part':<18}{'works':<7}what to do")
    for name, trial in _trials():
        try:
            trial()
            click.echo(f"{name:<18}yes")
        except (TetrasimError, OSError) as error:
            reason = describe(error).removeprefix("stage codec: ").removeprefix("stage sox: ")
            click.echo(f"{name:<18}{'no':<7}{reason}")
