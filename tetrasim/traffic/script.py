"""Who says what and when: the whole course of each log, worked out before any audio is read."""

import collections
import hashlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from tetrasim.corpus.audio import Audio
from tetrasim.corpus.state import Record
from tetrasim.errors import TetrasimError
from tetrasim.numerics.seeds import Seeds
from tetrasim.traffic.settings import Habits, Traffic
from tetrasim.traffic.talk import Speech, Talker

_TICKS = 100  # in a second; key presses and speech start on them, and so on whole samples
_LAST_PAUSE_SECONDS = 0.5


class Turn(NamedTuple):
    """One transmission. The key is down from `press` to `release`, and speech is there from `start`."""

    id: str
    speaker: Any
    speech: Speech
    press: float
    start: float
    release: float
    cut_words: str = ""  # by a late key press

    @property
    def end(self) -> float:
        """Of the speech, or of a transmission without any."""
        return round(self.start + self.speech.seconds, 6) if self.speech.pieces else self.release


@cached(LRUCache(1000), key=Audio.stamp)
def _digest_of(audio: Audio) -> str:
    """A long recording is in many logs. One that cannot be read fails its turns, and not the log."""
    try:
        return audio.digest()
    except (TetrasimError, OSError):
        return "unreadable"


def whole(audio: Audio) -> Audio:
    """The recording that a stretch is from."""
    return audio._replace(offset=None, duration=None)


class Log(NamedTuple):
    """A `Unit` of the job."""

    key: str
    copy: int
    seconds: float
    turns: list[Turn]

    @property
    def name(self) -> str:
        return self.key

    @property
    def stems(self) -> list[str]:
        return [self.key]

    @property
    def recordings(self) -> list[Audio]:
        pieces = (piece for turn in self.turns for piece in turn.speech.pieces)
        return list(dict.fromkeys(whole(piece.audio) for piece in pieces))

    @property
    def files(self) -> list[str]:
        return [path for audio in self.recordings for path in audio.files]

    def _hash(self, marks: list[str]) -> str:
        """Of all that decides the audio, with a mark for each recording in place of its path."""
        numbers = {audio: number for number, audio in enumerate(self.recordings)}
        course: list[object] = []
        for turn in self.turns:
            course.append((turn.speaker, turn.press, turn.start, turn.release))
            course += [
                (numbers[whole(p.audio)], p.start, p.seconds, p.at) for p in turn.speech.pieces
            ]
        return hashlib.sha256(ascii((self.seconds, course, marks)).encode()).hexdigest()[:16]

    def stamp(self) -> str:
        return self._hash([audio.stamp() for audio in self.recordings])

    def digest(self) -> str:
        return self._hash([_digest_of(audio) for audio in self.recordings])

    def still_holds(self, record: Record) -> bool:
        return False


def _tick(seconds: float) -> float:
    return math.ceil(round(seconds * _TICKS, 6)) / _TICKS


def _turn(
    name: str, talker: Talker, now: float, habits: Habits, seeds: Seeds
) -> tuple[Turn, Speech | None]:
    """The talker's next turn after `now`, and what is then left of the first of their speech."""
    press, waiting = _tick(now + habits.pause_s), talker.speech[0]
    if seeds.fraction("empty") < habits.empty_share:
        release = _tick(press + habits.empty_s)
        return Turn(name, talker.speaker, Speech(""), press, press, release), waiting
    speech, rest = waiting.cut(habits.turn_s)
    start, cut_words = _tick(press + habits.lead_s), ""
    is_late = speech.words and seeds.fraction("late") < habits.late_share
    if is_late and (left := speech.keyed_late(habits.late_s)):
        cut_words = " ".join(word.text for word in speech.words[: -len(left.words)])
        speech, start = left, press
    release = _tick(start + speech.seconds + habits.hang_s)
    return Turn(name, talker.speaker, speech, press, start, release, cut_words), rest


def write_scripts(
    talkers: list[Talker], traffic: Traffic, seconds: float, seed: int, copy: int, suffix: str
) -> Iterator[Log]:
    """Logs in which all speech comes once. Only one with a single, longer turn exceeds `seconds`."""
    waiting, count = collections.deque(talkers), 0
    while waiting:
        key, count = f"log-{count:05}{suffix}", count + 1
        wanted = traffic.draw(Seeds(seed, f"{count}", copy)).talkers
        present, turns = list[Talker](), list[Turn]()
        last, now = None, 0.0
        while present or waiting:
            while waiting and len(present) < wanted:
                present.append(waiting.popleft())
            seeds = Seeds(seed, f"{count} {len(turns)}", copy)
            others = [talker for talker in present if talker is not last] or present
            last = others[int(seeds.fraction("talker") * len(others))]
            turn, rest = _turn(f"{key}-{len(turns):04}", last, now, traffic.draw(seeds), seeds)
            if turns and turn.release > seconds:
                break
            turns.append(turn)
            now = turn.release
            last.speech.popleft()
            last.speech.extendleft([rest] if rest else [])
            present = [talker for talker in present if talker.speech]
        waiting.extend(present)
        length = seconds if waiting else min(seconds, _tick(now + _LAST_PAUSE_SECONDS))
        yield Log(key, copy, max(length, now), turns)
