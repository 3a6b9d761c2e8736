"""A channel: a list of stages, read from a file and applied to utterances."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tetrasim.audio.resampling import gather, resample, resampled_length
from tetrasim.audio.samples import ArrayBlocks, MonoBlocks, check_rate, limit
from tetrasim.errors import ChannelError, naming
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.seeds import Seeds, hash_samples
from tetrasim.settings.names import plain
from tetrasim.settings.tables import given, read_toml
from tetrasim.stages.base import Context
from tetrasim.stages.spec import StageSpec, stage_names
from tetrasim.storage.files import AnyPath
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
PRESETS = dict(sorted((p.stem, p) for p in Path(__file__).with_name("presets").glob("*.toml")))
_MAX_STAGES = 100


class Result(NamedTuple):
    """What a channel made of one utterance."""

    audio: np.ndarray
    """Float32 mono in ±1."""
    rate: int
    drawn: dict[str, Any]
    """Each value that was drawn, under ``stage.field``."""
    events: dict[str, Any]
    """What happened: ``clipped_samples``, and what the stages report under ``stage.name``."""


class Channel:
    """Stages, applied in order. It is immutable and pickles. `load_channel` reads one from a file.

    `stages` are tables as in a channel file, and paths in them are relative to `folder`.

    >>> Channel([{"type": "resample", "rate": 8000}]).output_rate(44100)
    8000
    """

    def __init__(self, stages: Sequence[dict[str, Any]], folder: AnyPath = ".") -> None:
        if len(stages) > _MAX_STAGES:
            raise ChannelError(f"{len(stages)} stages; the limit is {_MAX_STAGES}")
        self._tables = deepcopy(list(stages))
        self._folder = Path(folder).absolute()
        names = stage_names(self._tables)
        self._specs = [
            StageSpec(table, name, self._folder)
            for table, name in zip(self._tables, names, strict=True)
        ]
        self._output_rates: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Channel, (self._tables, self._folder)

    def __repr__(self) -> str:
        return f"<Channel {', '.join(spec.name for spec in self._specs)}>"

    def output_rate(self, rate: int) -> int:
        """The rate of the output for input at `rate`: the highest that any draw could give."""
        if rate not in self._output_rates:
            rates = {check_rate(rate)}
            for spec in self._specs:
                after = {stage.working_rate(r) for stage in spec.extremes for r in rates}
                rates = after | rates if spec.optional else after
            self._output_rates[rate] = max(rates)
        return self._output_rates[rate]

    def at_rate(self, rate: int) -> "Channel":
        """This channel, with its output resampled to `rate`."""
        return Channel(
            [*self._tables, {"type": "resample", "rate": check_rate(rate)}], self._folder
        )

    def __call__(
        self, audio: Any, rate: int, *, seed: int = 0, key: str | None = None, copy: int = 0
    ) -> np.ndarray:
        """The audio as the channel delivers it: float32 mono in ±1, at `output_rate(rate)`.

        `audio` is floats in ±1 or int16; two dimensions are mixed down. Whatever is random
        follows from `seed`, `copy` and `key`: the utterance's id, by default a hash of its samples.
        """
        return self.simulate(audio, rate, seed=seed, key=key, copy=copy).audio

    def simulate(
        self, audio: Any, rate: int, *, seed: int = 0, key: str | None = None, copy: int = 0
    ) -> Result:
        """Like calling the channel, but also says what was drawn and what happened."""
        blocks = ArrayBlocks(audio, rate)
        name = str(key) if key is not None else lambda: hash_samples(blocks)
        return self.stream(blocks, Seeds(seed, name, copy))

    def stream(
        self,
        blocks: MonoBlocks,
        seeds: Seeds,
        observe: Callable[[np.ndarray, Context], None] | None = None,
    ) -> Result:
        """Run on blocks, which are never held whole before the first stage's rate.

        `observe` is shown each stage's output.
        """
        drawn: dict[str, Any] = {}
        stages = [(spec.name, stage) for spec in self._specs if (stage := spec.draw(seeds, drawn))]
        rate, output_rate = blocks.rate, self.output_rate(blocks.rate)
        now = stages[0][1].working_rate(rate) if stages else output_rate
        x, samples = gather(blocks, now)

        def brought_to(wanted: int) -> np.ndarray:
            if wanted == now:
                return x
            # Lengths come from the input's, so that rounding never adds up.
            return fit_length(resample(x, now, wanted), resampled_length(samples, rate, wanted))

        events: dict[str, Any] = {"clipped_samples": 0}
        for name, stage in stages:
            context = Context(name, stage.working_rate(now), seeds)
            x, now = brought_to(context.rate), context.rate
            if len(x):
                x = stage.apply(x, context)
            events["clipped_samples"] += context.clipped_samples
            for event, value in context.events.items():
                events[f"{name}.{event}"] = value
            if observe:
                observe(x, context)
        x = brought_to(output_rate)
        events["clipped_samples"] += limit(x)
        return Result(x, output_rate, drawn, events)

    def warm_up(self) -> None:
        """Compile or load all code now, so that worker processes started later need not."""
        for spec in self._specs:
            for stage in spec.extremes[:16]:
                context = Context(spec.name, stage.working_rate(8000), Seeds(0, ""))
                stage.apply(np.sin(np.arange(2000, dtype=np.float32)) / 8, context)

    @property
    def files(self) -> list[Path]:
        """The files that the stages read."""
        stages = (stage for spec in self._specs for stage in spec.extremes)
        return sorted({path for stage in stages for path in stage.files()})

    def identities(self) -> list[list[Any]]:
        """For each stage, all that decides what it does."""
        return [spec.identity() for spec in self._specs]

    def fingerprint(self) -> str:
        """A hash of the settings, the files that they name and the versions of the algorithms."""
        return hashlib.sha256(json.dumps(self.identities(), sort_keys=True).encode()).hexdigest()


def preset_name(source: AnyPath) -> str | None:
    """The preset that a text names, if any. A `Path` is always a file."""
    return name if isinstance(source, str) and (name := plain(source)) in PRESETS else None


def channel_file(source: AnyPath) -> Path:
    """The file of a preset's name or of a path."""
    if name := preset_name(source):
        return PRESETS[name]
    if not Path(source).exists():
        raise ChannelError(
            f"{source}: no such file or preset; the presets are {', '.join(PRESETS)}"
        )
    return Path(source)


def load_channel(
    source: AnyPath = "tetra",
    *,
    overrides: Mapping[str, Any] | None = None,
    rate: int | None = None,
) -> Channel:
    """Read a preset or a channel file, and check all of it.

    `overrides` maps ``stage.field`` to a new value, or to None to remove the field. With `rate`,
    the output is resampled to it at the end.

    >>> load_channel("narrowband", overrides={"resample.rate": 11025}).output_rate(16000)
    11025
    """
    path = channel_file(source)
    document = read_toml(path)
    check_version(source, document.get("version"), FORMAT_VERSION)
    with naming(source):
        if unknown := set(document) - {"version", "description", "stage"}:
            raise ChannelError(f"unknown field {min(unknown)!r}; each stage begins with [[stage]]")
        tables = document.get("stage", [])
        if not isinstance(tables, list):
            raise ChannelError("each stage begins with [[stage]], in double brackets")
        for target, value in (overrides or {}).items():
            _override(tables, target, value)
        channel = Channel(tables, path.parent)
    return channel if rate is None else channel.at_rate(rate)


def _override(tables: list[Any], target: str, value: Any) -> None:
    stage, *fields = target.strip().lower().split(".")
    names = [name.lower() for name in stage_names(tables)]
    found = [i for i, name in enumerate(names) if name == stage]
    found = found or [i for i, table in enumerate(tables) if table["type"].lower() == stage]
    if len(found) != 1 or not fields:
        raise ChannelError(f"cannot set {target}: write STAGE.FIELD with one of {', '.join(names)}")
    if f"{stage}#2" in names:
        raise ChannelError(f"cannot set {target}: several stages have that type; give each a label")
    table = tables[found[0]]
    for field in fields[:-1]:
        table = table.setdefault(field, {})
        if not isinstance(table, dict) or "choice" in table or "uniform" in table:
            raise ChannelError(f"cannot set {target}: {field} is not a plain table; set it whole")
    if value is not None:
        table.update(given({fields[-1]: value}))
    elif table.pop(fields[-1], None) is None:
        raise ChannelError(f"cannot remove {target}: it is not set")
