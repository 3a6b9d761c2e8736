"""A channel: stages that are read from files, and applied to utterances."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tetrasim.audio.batches import map_batch, one_each
from tetrasim.audio.resampling import resampled_length
from tetrasim.audio.samples import ArrayBlocks, MonoBlocks, Samples, check_rate
from tetrasim.composition.expansion import Expansion
from tetrasim.composition.passage import Passage
from tetrasim.composition.steps import RADIO, Drawn, build, rates_after
from tetrasim.composition.tree import INCLUDE, Node, lineages, placed
from tetrasim.errors import ChannelError, naming
from tetrasim.numerics.arrays import merged
from tetrasim.numerics.seeds import Seeds, hash_samples
from tetrasim.stages.base import Context, Losses, Stage
from tetrasim.storage.files import AnyPath

Clips = TypeVar("Clips")
_WARMED_PER_STAGE = 16  # of the extremes of its draws


@dataclass(frozen=True)
class Result:
    """What a channel made of one utterance.

    Attributes:
        audio: Float32 mono samples in ±1.
        rate: Their sample rate.
        drawn: Each value that was drawn, under ``stage.field``, and each chosen option's label
            under the name of its one-of.
        events: What happened: ``clipped_samples``, and what stages report under ``stage.name``.

    >>> channel = Channel([{"type": "loss", "rate": 1}])
    >>> channel.simulate(np.zeros(4000), 8000).lost.tolist()
    [[0.0, 0.5]]
    """

    audio: Samples
    rate: int
    drawn: dict[str, Any]
    events: dict[str, Any]
    _losses: Sequence[Losses] = field(default=(), repr=False, compare=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.audio, self.rate, self.drawn, self.events))

    @property
    def lost(self) -> np.ndarray:
        """Where any stage lost frames: a row of start and end, in seconds, for each stretch."""
        gaps = np.concatenate([np.zeros((0, 2)), *(losses.gaps() for losses in self._losses)])
        return merged(gaps.clip(max=len(self.audio) / self.rate))


def _seeds_for(
    blocks: ArrayBlocks, seed: int, key: str | None, copy: int, speaker: object
) -> Seeds:
    name = str(key) if key is not None else lambda: hash_samples(blocks)
    return Seeds(seed, name, copy, speaker)


class Channel:
    """Stages, applied in order. It is immutable and pickles. `load_channel` reads one from a file.

    Args:
        stages: Tables as in a channel file.
        folder: Where the paths in them start.

    >>> Channel([{"type": "resample", "rate": 8000}]).output_rate(44100)
    8000
    """

    def __init__(self, stages: Sequence[dict[str, Any] | Node], folder: AnyPath = ".") -> None:
        with naming(None, ChannelError):
            self._nodes = Expansion().nodes(stages, Path(folder).absolute())
            self._steps = build(placed(self._nodes))
        self._specs = [spec for step in self._steps for spec in step.specs()]
        self._output_rates: dict[int, int] = {}
        self._at_rates: dict[int, Channel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Channel, (self._nodes,)

    def __repr__(self) -> str:
        return f"<Channel {', '.join(dict.fromkeys(spec.name for spec in self._specs))}>"

    def output_rate(self, rate: int) -> int:
        """The rate of the output for input at `rate`: the highest that any draw could give."""
        if rate not in self._output_rates:
            self._output_rates[rate] = max(rates_after(self._steps, {check_rate(rate)}))
        return self._output_rates[rate]

    def output_length(self, samples: int, rate: int) -> int:
        """How many samples come out for `samples` at `rate`."""
        return resampled_length(int(samples), check_rate(rate), self.output_rate(rate))

    def at_rate(self, rate: int) -> "Channel":
        """This channel, with its output resampled to `rate`."""
        if rate not in self._at_rates:
            last = {"type": "resample", "rate": check_rate(rate)}
            self._at_rates[rate] = Channel([*self._nodes, last])
        return self._at_rates[rate]

    def with_probability(self, p: float) -> "Channel":
        """A channel that is this one for the share `p` of utterances, and leaves the rest clean."""
        return Channel([Node({"type": INCLUDE, "probability": p}, Path(), self._nodes)])

    def per_radio(self) -> "Channel":
        """This channel under ``per = "radio"``: a speaker keeps the equipment, and the rest varies."""
        return Channel([Node({"type": INCLUDE, "per": RADIO}, Path(), self._nodes)])

    def __call__(
        self,
        audio: ArrayLike,
        rate: int,
        *,
        seed: int = 0,
        key: str | None = None,
        copy: int = 0,
        speaker: str | int | None = None,
    ) -> Samples:
        """The audio as the channel delivers it: float32 mono in ±1, at `output_rate(rate)`.

        Args:
            audio: Floats in ±1, or int16. Two tracks are mixed down.
            rate: Its sample rate.
            seed: With `key` and `copy`, it selects all that is random.
            key: The utterance's id, by default a hash of its samples.
            copy: The number of a further draw for the same seed and key.
            speaker: Stands in for `key` in stages with ``per = "speaker"``.
        """
        return self.simulate(audio, rate, seed=seed, key=key, copy=copy, speaker=speaker).audio

    def simulate(
        self,
        audio: ArrayLike,
        rate: int,
        *,
        seed: int = 0,
        key: str | None = None,
        copy: int = 0,
        speaker: str | int | None = None,
    ) -> Result:
        """Like calling the channel, but also says what was drawn and what happened."""
        blocks = ArrayBlocks(audio, rate)
        return self.run(blocks, _seeds_for(blocks, seed, key, copy, speaker))

    def batch(
        self,
        clips: Clips,
        rate: int,
        keys: Sequence[str] | None = None,
        seed: int = 0,
        copy: int = 0,
        *,
        lengths: ArrayLike | None = None,
        speakers: Sequence[str | int | None] | None = None,
    ) -> Clips:
        """Many clips at once. Each gets the float32 samples that it would get alone.

        Args:
            clips: A list of arrays or tensors, or one of the shape (clips, samples) or
                (clips, 1, samples). The same kind comes back, with tensors on their device.
            rate: Their sample rate.
            keys: An id for each clip.
            seed: As for one clip.
            copy: As for one clip.
            lengths: How many samples of each row are not padding. In the result, a row is zero
                after `output_length` of that.
            speakers: A speaker for each clip.

        >>> load_channel("tetra").batch(np.zeros((4, 16000)), 16000, lengths=[9000] * 4).shape
        (4, 8000)
        """

        def transform(xs: list[np.ndarray]) -> list[np.ndarray]:
            named = one_each(keys, len(xs), "keys"), one_each(speakers, len(xs), "speakers")
            passages = []
            for number, (x, key, speaker) in enumerate(zip(xs, *named, strict=True)):
                with naming(f"clip {number}"):
                    blocks = ArrayBlocks(x, rate)
                    seeds = _seeds_for(blocks, seed, key, copy, speaker)
                    passages.append(Passage(self._steps, blocks, seeds))
            return self._run_together(passages, self.output_rate(rate))

        return map_batch(transform, clips, lengths, lambda n: self.output_length(n, rate))

    def run(
        self,
        blocks: MonoBlocks,
        seeds: Seeds,
        observe: Callable[[np.ndarray, Context, Stage], None] | None = None,
        *,
        has_speech: bool = True,
    ) -> Result:
        """Run on blocks, which are never held whole before the first stage's rate.

        `observe` is shown each stage's output.
        """
        passage = Passage(self._steps, blocks, seeds, has_speech)
        output_rate = self.output_rate(blocks.rate)
        passage.read(output_rate)
        while passage.waiting:
            stage = passage.waiting[0].stage
            context = passage.advance()
            if observe:
                observe(passage.audio, context, stage)
        audio = passage.finish(output_rate)
        return Result(audio, output_rate, passage.drawn, passage.events, passage.losses)

    def _run_together(self, passages: list[Passage], output_rate: int) -> list[np.ndarray]:
        """Stage by stage and not clip by clip, so that a stage's code stays in the cache."""
        for number, passage in enumerate(passages):
            with naming(f"clip {number}"):
                passage.read(output_rate)
        for spec in self._specs:
            for number, passage in enumerate(passages):
                if passage.waiting and passage.waiting[0].spec is spec:
                    with naming(f"clip {number}"):
                        passage.advance()
        return [passage.finish(output_rate) for passage in passages]

    def warm_up(self) -> None:
        """Compile or load all code now, so that worker processes started later need not."""
        for spec in self._specs:
            for stage in spec.extremes[:_WARMED_PER_STAGE]:
                trial = Drawn(spec, stage)
                tone = np.sin(np.arange(2000, dtype=np.float32)) / 8
                trial.apply(tone, trial.context(8000, Seeds(0, "")))

    @property
    def follows_speaker(self) -> bool:
        """Whether any of its draws depend on who speaks."""
        return any(step.follows_speaker for step in self._steps)

    @property
    def stage_types(self) -> set[str]:
        """Of all stages that it may run."""
        return {spec.type for spec in self._specs}

    @property
    def sources(self) -> list[Path]:
        """The channel files that it was read from."""
        nodes = (lineage[-1].node for lineage in lineages(placed(self._nodes)))
        return sorted({node.file for node in nodes if node.file})

    @property
    def files(self) -> list[Path]:
        """The files that the stages read."""
        return sorted({path for spec in self._specs for path in spec.files()})

    def identities(self) -> list[list[Any]]:
        """For each step, all that decides what it does."""
        return [step.identity() for step in self._steps]

    def fingerprint(self) -> str:
        """A hash of the settings, the files that they name and the versions of the algorithms."""
        return hashlib.sha256(json.dumps(self.identities(), sort_keys=True).encode()).hexdigest()


ChannelSource: TypeAlias = Channel | AnyPath | Sequence[Channel | AnyPath]


def load_channel(
    source: ChannelSource = "tetra",
    *,
    overrides: Mapping[str, Any] | None = None,
    rate: int | None = None,
) -> Channel:
    """Read a preset or a channel file, or join several, and check all of it.

    Args:
        source: A preset's name, a path or a `Channel`, or a list of those to run in order.
        overrides: New values under ``stage.field``. None removes the field.
        rate: The output is resampled to it at the end.

    Raises:
        ChannelError: It is not a valid channel.
        NotInstalledError: A stage needs a library or a program that is missing.

    >>> load_channel(["field", "narrowband"], overrides={"resample.rate": 11025}).output_rate(16000)
    11025
    """
    if isinstance(source, Channel) and not overrides:
        return source if rate is None else source.at_rate(rate)
    parts = [source] if isinstance(source, Channel | str | os.PathLike) else list(source)
    expansion, nodes = Expansion(), list[Node]()
    for part in parts:
        nodes += deepcopy(part._nodes) if isinstance(part, Channel) else [expansion.whole(part)]
    with naming(" + ".join(map(str, parts)), ChannelError):
        expansion.apply(overrides or {}, nodes, Path.cwd())
    last = [] if rate is None else [{"type": "resample", "rate": check_rate(rate)}]
    return Channel([*nodes, *last])
