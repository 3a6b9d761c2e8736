"""Times each case on one core: through the Python API, `tetrasim run` and the adapters."""

import functools
import itertools
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import tomlkit

import tetrasim
from benchmarks.cases import Case
from benchmarks.harness import TETRASIM, fastest, one_core, pieces, row, run, speed, table
from benchmarks.peers import Function, Program, installed
from tetrasim.errors import NotInstalledError

_HOPELESS = 50  # times as slow
_ADAPTERS = ("torch", "lhotse", "audiomentations", "nemo", "datasets")


def _channel_file(case: Case, folder: Path) -> str:
    if isinstance(case.ours, str):
        return case.ours
    path = folder / f"{case.name}.toml"
    path.write_text(tomlkit.dumps({"version": 1, "stage": [case.ours]}))
    return str(path)


def _with_new_keys(channel: tetrasim.Channel, rate: int) -> Function:
    """Each call draws anew, so that nothing is remembered that a corpus job would have to redo."""
    keys = map(str, itertools.count())
    return lambda x: channel(x, rate, key=next(keys))


def _adapter(library: str, channel: str, rate: int) -> Function | None:
    if not (module := installed(f"tetrasim.integrations.{library}")) or not installed(library):
        return None
    if library == "torch":
        dataset = module.ChannelDataset(items := [None], channel, sample_rate=rate)
        return lambda x: (items.insert(0, x), dataset[0], items.pop())
    if library == "lhotse":
        return lambda x: module.TetrasimChannel(channel, rate, len(x), "a")(x[None], rate)
    if library == "audiomentations":
        return functools.partial(module.RadioChannel(channel, p=1), sample_rate=rate)
    if library == "nemo":
        perturb = module.ChannelPerturbation(channel).perturb
        return lambda x: perturb(types.SimpleNamespace(_samples=x, sample_rate=rate))
    mapping, encode = module.MapChannel(channel), module.encode_audio
    return lambda x: mapping({"id": "a", "audio": {"bytes": encode(x, rate, "wav")}})


def _batch_speed(channel: tetrasim.Channel, clips: list[np.ndarray], rate: int) -> float:
    copies, keys = itertools.count(), [str(number) for number in range(len(clips))]
    seconds = fastest(lambda: channel.batch(clips, rate, keys, copy=next(copies)))
    return sum(map(len, clips)) / rate / seconds


def _shares(speeds: Iterable[float], own: list[float]) -> str:
    return " / ".join(f"{a / b:.2f}" for a, b in zip(speeds, own, strict=True))


def _command_speed(channel: str, x: np.ndarray, rate: int, folder: Path) -> float:
    tetrasim.write_audio(folder / "in.wav", x, rate)
    command = [*TETRASIM, "run", folder / "in.wav", folder / "out.wav", "-c", channel]
    return len(x) / rate / fastest(lambda: run(*command))


@functools.cache
def _peer_speed(peer: Function, seconds: int, rate: int) -> float:
    return speed(peer, pieces(seconds, rate)[:10], rate)


def _peer_speeds(case: Case, lengths: tuple[int, ...]) -> list[dict[str, float]]:
    """By length. A library that is far behind another peer at one length is spared the next."""
    found, running = [], case.peers
    for seconds in lengths:
        found.append(speeds := {n: _peer_speed(p, seconds, case.rate) for n, p in running.items()})
        running = {
            name: peer
            for name, peer in running.items()
            if isinstance(peer, Program) or speeds[name] * _HOPELESS > max(speeds.values())
        }
    return found


def _cell(own: float, others: list[float]) -> str:
    shown = f"{own:,.0f}" if own >= 10 else f"{own:.1f}"
    return (
        f"{shown} ({own / max(others):.{1 if own >= 0.1 * max(others) else 2}f})"
        if others
        else shown
    )


def compare(
    cases: Callable[[Path], Iterator[Case]], folder: Path, lengths: tuple[int, ...]
) -> None:
    """Print our multiples of real time, and in brackets the ratio to the fastest peer."""
    title, columns = cases.__name__.replace("_", " "), [f"{seconds:,} s" for seconds in lengths]
    commands, adapted = [], []

    table(f"{title}, Python API", *columns, "fastest peers")
    with one_core(), warnings.catch_warnings(action="ignore"):
        for case in cases(folder):
            channel, ours, rate = None, case.ours, case.rate
            if not callable(ours):
                try:
                    loaded = tetrasim.load_channel(channel := _channel_file(case, folder))
                except NotInstalledError as error:
                    print(error, file=sys.stderr)
                    continue
                ours = _with_new_keys(loaded, rate)

            own = [speed(ours, pieces(seconds, rate), rate) for seconds in lengths]
            theirs = _peer_speeds(case, lengths)
            winners = dict.fromkeys(max(each, key=each.get) for each in theirs if each)
            cells = (_cell(a, list(b.values())) for a, b in zip(own, theirs, strict=True))
            row(case.name, *cells, ", ".join(winners) or "none")
            if not channel:
                continue

            programs = [name for name, peer in case.peers.items() if isinstance(peer, Program)]
            cells = (
                _cell(
                    _command_speed(channel, pieces(s, rate)[0], rate, folder),
                    [*map(t.get, programs)],
                )
                for s, t in zip(lengths, theirs, strict=True)
            )
            commands.append([case.name, *cells, ", ".join(programs) or "none"])

            shares = dict.fromkeys(("batch", *_ADAPTERS), "not installed")
            batched = (_batch_speed(loaded, pieces(s, rate), rate) for s in lengths)
            shares["batch"] = _shares(batched, own)
            for library in _ADAPTERS:
                if function := _adapter(library, channel, rate):
                    speeds = (speed(function, pieces(s, rate), rate) for s in lengths)
                    shares[library] = _shares(speeds, own)
            adapted.append([case.name, *shares.values()])

    for header, rows in (
        ([f"{title}, `tetrasim run`", *columns, "peers"], commands),
        (
            [f"{title}, share of the API's speed at {' / '.join(columns)}", "batch", *_ADAPTERS],
            adapted,
        ),
    ):
        if rows:
            table(*header)
            for cells in rows:
                row(*cells)
