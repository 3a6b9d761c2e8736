"""The whole of `tetrasim traffic`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.asr.transcripts.word_times import with_word_times
from tetrasim.channel import Channel
from tetrasim.corpus.account import MANIFEST, LeftOut
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.destination import Ending
from tetrasim.corpus.listing import Listing, Utterance
from tetrasim.corpus.loading import distinct_utterances
from tetrasim.corpus.plan import InputGuard
from tetrasim.corpus.running import Job, copy_suffixes, target_of
from tetrasim.corpus.state import Records, State
from tetrasim.errors import (
    AudioError,
    CorpusError,
    SettingError,
    StoreError,
    TetrasimError,
    describe,
)
from tetrasim.storage.files import AnyPath, printable
from tetrasim.traffic import listings
from tetrasim.traffic.making import LogMaker
from tetrasim.traffic.script import Log, write_scripts
from tetrasim.traffic.settings import Traffic, without_muting
from tetrasim.traffic.talk import talkers_of
from tetrasim.wording import first_of

STM, RTTM = "turns.stm", "turns.rttm"
CUTS, WINDOWS = "lhotse/cuts.jsonl.gz", "whisper/windows.jsonl"
MOST_SECONDS = 4 * 3600  # of a log, which is held in memory


def _length_of(audio: Audio) -> float:
    with audio.open() as stream:
        if not (samples := stream.length()):
            raise AudioError("holds no samples")
        return samples / stream.rate


def _with_durations(utterances: list[Utterance], failures: dict[str, str]) -> list[Utterance]:
    """Those that are no segments with a listed duration have theirs looked up."""
    lengths, found = dict[Audio, float](), []
    for utterance in utterances:
        audio, duration = utterance.recording.audio, utterance.duration
        try:
            if utterance.offset is None or not duration:
                if audio not in lengths:
                    lengths[audio] = _length_of(audio)
                _, duration = utterance.audio.span(lengths[audio])
            if duration > MOST_SECONDS:
                raise AudioError(f"longer than a log may be, {MOST_SECONDS // 3600} hours")
            found.append(utterance._replace(duration=duration, place=None))
        except StoreError:  # the rest would fail too
            raise
        except (TetrasimError, OSError) as error:
            failures[utterance.id] = printable(f"{utterance.id}: {describe(error)}")
    return found


def _taken_apart(utterance: Utterance) -> Iterator[Utterance]:
    """The supervisions of a Lhotse cut that has several, since each has its own speaker."""
    if not utterance.inner:
        yield utterance
    for name, _, start, end, speaker, text in utterance.inner:
        words = [word for word in utterance.words if start <= (word.start + word.end) / 2 < end]
        is_whole = " ".join(word.text for word in words).split() == text.split()
        if end > start:
            span = start, end - start
            yield Utterance(name, utterance.recording, text, speaker, *span, words=words * is_whole)


class TrafficJob(Job):
    """`words` is a CTM file with the times of the listing's words."""

    unit = "log"

    def __init__(
        self,
        listing: Listing,
        destination: AnyPath,
        radio: Channel,
        traffic: Traffic,
        *,
        seconds: float,
        words: Path | None = None,
        seed: int = 0,
        copies: int = 1,
        rate: int | None = None,
    ) -> None:
        if not 1 <= seconds <= MOST_SECONDS:
            raise SettingError(
                f"--length: must be from 1 to {MOST_SECONDS} seconds, not {seconds:g}"
            )
        self.listing, self.target = listing, target_of(destination, listing)
        recorder = traffic.recorder.at_rate(rate) if rate else traffic.recorder
        self.maker = LogMaker(without_muting(radio).per_radio(), traffic.signals, recorder, seed)
        self.settings = {"command": "traffic", "seed": seed, "number of copies": copies}
        self.settings |= {"length": seconds, "traffic": traffic.habits}
        self.settings["audio channel"] = listing.reading.audio_channel

        listed, guard = distinct_utterances(listing), InputGuard(self.target)
        for utterance in listed:
            guard.check(utterance.recording)
        self._failures: dict[str, str] = {}
        if not (utterances := _with_durations(listed, self._failures)):
            raise CorpusError(
                f"{listing}: none of its audio can be read; {min(self._failures.values())}"
            )
        utterances = [
            own for u in with_word_times(listing, utterances, words) for own in _taken_apart(u)
        ]
        self.timed = sum(bool(utterance.words) for utterance in utterances)
        self._logs: list[Log] = []
        for copy, suffix in enumerate(copy_suffixes("", copies)):
            join_words = traffic.habits["join_words"] is True
            talkers = talkers_of(utterances, seed, copy, join_words)
            self._logs += write_scripts(talkers, traffic, seconds, seed, copy, suffix)
        self.unit_count = len(self._logs)
        self.turn_count = sum(len(log.turns) for log in self._logs)

    def units(self) -> Iterator[Log]:
        return iter(self._logs)

    def _written(self, ending: Ending, failures: dict[str, str]) -> Iterator[listings.Written]:
        """Each log that was made. What is not in it is added to `failures`."""
        for log in self._logs:
            record, turns = ending.record(log.key), []
            for turn in log.turns:
                (facts,) = ending.facts(record, turn.id) or [{"error": record.error}]
                if "error" in facts:
                    failures |= {piece.source: facts["error"] for piece in turn.speech.pieces}
                else:
                    turns.append((turn, facts))
            if record.outputs:
                yield listings.Written(log, record.outputs[0], turns)

    def finish(self, state: State, records: Records, left_out: list[LeftOut]) -> int:
        ending, failures = Ending(self.listing, state, records), dict(self._failures)

        def write(name: str, rows_of: Callable[[listings.Written], Iterable[Any]]) -> None:
            rows = (row for written in self._written(ending, failures) for row in rows_of(written))
            lines = (
                r.encode(errors="replace") if isinstance(r, str) else msgspec.json.encode(r)
                for r in rows
            )
            ending.write_lines(name, lines)

        write(STM, listings.stm_lines)
        write(RTTM, listings.rttm_lines)
        write(CUTS, lambda written: listings.cut_rows(written, self.target))
        write(WINDOWS, listings.window_rows)
        write(MANIFEST, listings.manifest_rows)

        log = logging.getLogger("tetrasim")
        turns = (turn for each in self._logs for turn in each.turns)
        if unfit := [turn.id for turn in turns if not listings.fits_a_window(turn)]:
            log.warning("Left out of %s (over 30 s, or without text): %s", WINDOWS, first_of(unfit))
        for reason in dict.fromkeys(failures.values()):
            log.error("%s", reason)
        needed = {hash(o.path) for each in self._logs for o in ending.record(each.key).outputs}
        ending.close(needed, failures, left_out)
        return len(failures)
