"""A recording with segments, sent through a channel one transmission at a time."""

import collections
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tetrasim.audio.resampling import resampled_length
from tetrasim.audio.samples import MAX_HOURS, ArrayBlocks, MonoBlocks
from tetrasim.audio.tape import Tape
from tetrasim.channel import Channel, Result
from tetrasim.corpus.listing import Segment
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.seeds import Seeds

_TOUCHING_SECONDS = 0.0101  # an overlap of no more comes from rounded times
_FADE_SECONDS = 0.008  # by which each stretch runs on, under the start of the next
_PAUSE_PIECE_SECONDS = 60
_NEVER = 2.0 * 3600 * MAX_HOURS


class Stretch(NamedTuple):
    """What goes through the channel at once. Without `rows` of the listing, it is a pause."""

    key: str
    speaker: str | None
    start: float
    end: float
    rows: tuple[str, ...] = ()


def transmissions(segments: Iterable[Segment]) -> list[Stretch]:
    """In order. Segments that overlap share one, which has the id and the speaker of the first."""
    groups: list[list[Segment]] = []
    ends: list[float] = []
    for segment in sorted(segments, key=lambda s: (s.start, s.id)):
        end = min(segment.end, _NEVER)
        if groups and (
            segment.start < ends[-1] - _TOUCHING_SECONDS
            or segment.start < groups[-1][0].start + _TOUCHING_SECONDS
        ):
            groups[-1].append(segment)
            ends[-1] = max(ends[-1], end)
            continue
        if groups:
            ends[-1] = min(ends[-1], segment.start)
        groups.append([segment])
        ends.append(end)
    return [
        Stretch(
            own[0].id, own[0].speaker, own[0].start, end, tuple(dict.fromkeys(s.row for s in own))
        )
        for own, end in zip(groups, ends, strict=True)
    ]


def _with_pauses(key: str, spoken: list[Stretch]) -> Iterator[Stretch]:
    """Stretches without a gap. A pause begins with the draws of the transmission before it."""
    now, before = 0.0, None
    for stretch in (*spoken, Stretch("", None, _NEVER, _NEVER)):
        while now < stretch.start:
            end = min(stretch.start, now + _PAUSE_PIECE_SECONDS)
            name, speaker = (before.key, before.speaker) if before else (f"{key}\0{now}", None)
            yield Stretch(name, speaker, now, end)
            now, before = end, None
        yield stretch
        now, before = stretch.end, stretch


def _summed(events: Iterable[dict[str, Any]]) -> dict[str, int]:
    """The counts among them. A gain or a file's name cannot be added up."""
    total: dict[str, int] = collections.defaultdict(int)
    for own in events:
        for name, value in own.items():
            if type(value) is int:
                total[name] += value
    return dict(total)


@dataclass
class Sending:
    """One copy of one recording. Go through `blocks`, and then `facts` has what each row gets."""

    channel: Channel
    seed: int
    copy: int
    with_losses: bool
    clipped_samples: int = 0
    _sent: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by row

    def _note(self, stretch: Stretch, result: Result, start: float) -> None:
        self.clipped_samples += result.events["clipped_samples"]
        facts = {"transmission": stretch.key, "drawn": result.drawn, "events": result.events}
        if self.with_losses:
            lost = (result.lost + start).clip(max=stretch.end).round(6)
            facts["lost"] = lost[lost[:, 0] < lost[:, 1]].tolist()
        for row in stretch.rows:
            self._sent.setdefault(row, []).append(facts)

    def facts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for row, sent in self._sent.items():
            if len(sent) == 1:
                yield row, sent[0]
                continue
            events = _summed(each["events"] for each in sent)
            whole: dict[str, Any] = {"drawn": {}, "events": events, "transmissions": sent}
            if self.with_losses:
                whole["lost"] = [span for each in sent for span in each["lost"]]
            yield row, whole

    def blocks(self, audio: MonoBlocks, key: str, segments: list[Segment]) -> Iterator[np.ndarray]:
        """The whole output, which is as long as that of the recording in one piece."""
        rate, new_rate, tape = audio.rate, self.channel.output_rate(audio.rate), Tape(audio)
        coarse = min(rate, new_rate)

        def sample(seconds: float, at: int) -> int:
            """On the grid of the lower rate, so that both sides are cut at the same moment."""
            return resampled_length(round(seconds * coarse), coarse, at)

        tail = np.zeros(0, np.float32)
        for stretch in _with_pauses(key, transmissions(segments)):
            start, end = sample(stretch.start, rate), sample(stretch.end, rate)
            wanted = end - start + math.ceil(_FADE_SECONDS * rate)
            x = tape.take(start, start + wanted)
            if not len(x):
                return
            if start == end and not stretch.rows:
                continue
            seeds = Seeds(self.seed, stretch.key, self.copy, stretch.speaker)
            result = self.channel.run(ArrayBlocks(x, rate), seeds, has_speech=bool(stretch.rows))
            first, last = sample(stretch.start, new_rate), sample(stretch.end, new_rate)
            self._note(stretch, result, first / new_rate)

            y = fit_length(
                result.audio, max(0, resampled_length(start + len(x), rate, new_rate) - first)
            )
            shared = min(len(tail), len(y))
            rising = (np.arange(shared, dtype=np.float32) + 1) / (shared + 1)
            y[:shared] = tail[:shared] + rising * (y[:shared] - tail[:shared])
            own = last - first if start + len(x) > end else len(y)
            yield y[:own]
            tail = y[own:]
