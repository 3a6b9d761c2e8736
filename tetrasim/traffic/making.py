"""From a log's script to its audio."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tetrasim.audio.resampling import resample
from tetrasim.audio.samples import ArrayBlocks
from tetrasim.audio.tape import Tape
from tetrasim.channel import Channel, Result
from tetrasim.corpus.audio import MOST_OVERSHOOT_SECONDS, Audio
from tetrasim.corpus.worker import Facts, Made, Write
from tetrasim.errors import AudioError, StoreError, TetrasimError, describe
from tetrasim.numerics.seeds import Seeds
from tetrasim.storage.files import printable
from tetrasim.traffic.joining import laid_out
from tetrasim.traffic.script import Log, Turn, whole
from tetrasim.traffic.talk import Piece

ALGORITHM = 1  # as for a stage
_WIDEST_RATE = 16000  # of a log whose radio keeps the rate that it is given
_CUT_RAMP_SECONDS, _KEY_RAMP_SECONDS = 0.002, 0.004
_READ_OVER_SECONDS = 10
Clip = tuple[np.ndarray, int]


def _ramped(x: np.ndarray, seconds: float, rate: int) -> np.ndarray:
    """Changes `x`, so that neither end clicks."""
    count = min(round(seconds * rate), len(x) // 2)
    ramp = np.linspace(0, 1, count, endpoint=False, dtype=np.float32)
    x[:count] *= ramp
    x[len(x) - count :] *= ramp[::-1]
    return x


def _runs(pieces: list[Piece]) -> list[list[Piece]]:
    """Those that are close enough for reading on to be quicker than jumping."""
    runs = [pieces[:1]]
    for before, piece in itertools.pairwise(pieces):
        if piece.start - before.start - before.seconds > _READ_OVER_SECONDS:
            runs.append([])
        runs[-1].append(piece)
    return runs


def _read(recording: Audio, pieces: list[Piece]) -> Iterator[tuple[Piece, Clip | str]]:
    """Each piece's samples, or why there are none. They must be in order."""
    with recording.open() as stream:
        rate = stream.rate
        for run in _runs(pieces) if stream.can_skip else [pieces]:
            spans = [(round(p.start * rate), round((p.start + p.seconds) * rate)) for p in run]
            first, last = spans[0][0], max(end for _, end in spans)
            tape = Tape(stream.between(first, last), first)
            for piece, (start, end) in zip(run, spans, strict=True):
                x = tape.take(start, end)
                if not len(x) or end - start - len(x) > MOST_OVERSHOOT_SECONDS * rate:
                    yield piece, f"{recording.name}: ends before {piece.source} does"
                else:
                    yield piece, (_ramped(x, _CUT_RAMP_SECONDS, rate), rate)


def _clips(log: Log) -> dict[Piece, Clip | str]:
    by_recording: dict[Audio, list[Piece]] = {}
    for piece in (piece for turn in log.turns for piece in turn.speech.pieces):
        by_recording.setdefault(whole(piece.audio), []).append(piece)
    clips: dict[Piece, Clip | str] = {}
    for recording, pieces in by_recording.items():
        try:
            clips.update(_read(recording, sorted(pieces, key=lambda piece: piece.start)))
        except StoreError:  # the rest would fail too
            raise
        except (TetrasimError, OSError) as error:
            clips.update(dict.fromkeys(pieces, describe(error)))
    return clips


def _facts(**results: Result) -> dict[str, Any]:
    """What several channels drew and did, with the names of all but the `radio` in front."""
    facts: dict[str, Any] = {"drawn": {}, "events": {}}
    for name, result in results.items():
        prefix = "" if name == "radio" else f"{name}."
        facts["drawn"] |= {prefix + key: value for key, value in result.drawn.items()}
        facts["events"] |= {prefix + key: value for key, value in result.events.items()}
    return facts


@dataclass
class LogMaker:
    """Each turn goes through the `radio` and the `signals`, and then the log through the `recorder`."""

    radio: Channel
    signals: Channel
    recorder: Channel
    seed: int

    def fingerprint(self) -> str:
        parts = [channel.fingerprint() for channel in (self.radio, self.signals, self.recorder)]
        return hashlib.sha256(ascii((ALGORITHM, parts)).encode()).hexdigest()

    def warm_up(self) -> None:
        for channel in (self.radio, self.signals, self.recorder):
            channel.warm_up()

    def _transmit(
        self, turn: Turn, clips: list[Clip], rate: int, copy: int
    ) -> tuple[Result, Result]:
        own = max((clip_rate for _, clip_rate in clips), default=rate)
        starts = (round((turn.start - turn.press + p.at) * own) for p in turn.speech.pieces)
        placed = zip(starts, (resample(x, clip_rate, own) for x, clip_rate in clips), strict=True)
        said = laid_out(placed, round((turn.release - turn.press) * own))
        seeds = Seeds(self.seed, turn.id, copy, turn.speaker)
        heard = self.radio.run(ArrayBlocks(said, own), seeds, has_speech=bool(clips))
        keyed = _ramped(resample(heard.audio, heard.rate, rate), _KEY_RAMP_SECONDS, rate)
        seeds = Seeds(self.seed, f"{turn.id} signals", copy, turn.speaker)
        return heard, self.signals.at_rate(rate).run(ArrayBlocks(keyed, rate), seeds)

    def __call__(self, log: Log, write: Write) -> Made:
        clips, rate = _clips(log), self.radio.output_rate(_WIDEST_RATE)
        rows, placed = Facts(), []
        clipped = 0
        for turn in log.turns:
            own = [clips[piece] for piece in turn.speech.pieces]
            try:
                if reasons := [clip for clip in own if isinstance(clip, str)]:
                    raise AudioError(reasons[0])
                read = [clip for clip in own if not isinstance(clip, str)]
                heard, signalled = self._transmit(turn, read, rate, log.copy)
            except AudioError as error:  # the rest of the log goes on
                rows[turn.id] = [{"error": printable(describe(error))}]
                continue
            rows[turn.id] = [_facts(radio=heard, signal=signalled)]
            placed.append((round(turn.press * rate), signalled.audio))
            clipped += heard.events["clipped_samples"] + signalled.events["clipped_samples"]

        line = ArrayBlocks(laid_out(placed, round(log.seconds * rate)), rate)
        recorded = self.recorder.run(
            line, Seeds(self.seed, log.key, log.copy), has_speech=bool(placed)
        )
        output = write(log.key, [recorded.audio], recorded.rate)
        output.drawn = _facts(recorder=recorded)["drawn"]
        output.events = {"clipped_samples": clipped + recorded.events["clipped_samples"]}
        return Made([output], rows)
