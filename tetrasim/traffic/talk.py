"""What each talker has to say, and how it is cut into turns."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Utterance, Word
from tetrasim.numerics.seeds import Seeds
from tetrasim.traffic.joining import word_strings

_CUT_BETWEEN = 0.7, 1.3  # of a turn's wanted length; the longest pause in there is taken
_MOST_EDGE_SECONDS = 0.2  # of a pause that is cut, on either side


class Piece(NamedTuple):
    """A stretch of an utterance. Its `audio` has the offset and the duration."""

    source: str
    audio: Audio
    at: float = 0.0  # seconds into the speech of its turn

    @property
    def start(self) -> float:
        return self.audio.offset or 0.0

    @property
    def seconds(self) -> float:
        return self.audio.duration or 0.0

    def between(self, start: float, end: float) -> "Piece":
        """In the times of the recording."""
        audio = self.audio._replace(offset=round(start, 6), duration=round(end - start, 6))
        return self._replace(audio=audio)


class Speech(NamedTuple):
    """What is said at a stretch. It has `words`, with the recording's times, only if it is one piece."""

    text: str
    pieces: Sequence[Piece] = ()
    words: Sequence[Word] = ()

    @property
    def seconds(self) -> float:
        return self.pieces[-1].at + self.pieces[-1].seconds if self.pieces else 0.0

    def part(self, words: Sequence[Word], start: float | None, end: float | None) -> "Speech":
        """Some of its words, from a time or its start to a time or its end."""
        (piece,) = self.pieces
        start = piece.start if start is None else start
        end = piece.start + piece.seconds if end is None else end
        return Speech(" ".join(word.text for word in words), [piece.between(start, end)], words)

    def cut(self, seconds: float) -> tuple["Speech", "Speech | None"]:
        """A turn of about that length, and the rest. It is cut only between words."""
        words = self.words
        shortest, longest = (seconds * share for share in _CUT_BETWEEN)
        if len(words) < 2 or words[-1].end - words[0].start <= longest:
            return self, None
        places: list[tuple[float, int]] = []  # the pause before a word, and its number
        for number in range(1, len(words)):
            length, pause = (
                words[number - 1].end - words[0].start,
                words[number].start - words[number - 1].end,
            )
            if length > longest and places:
                break
            if pause >= 0 and length >= shortest:
                places.append((pause, number))
        if not places:
            return self, None
        pause, number = max(places)
        edge = min(pause / 2, _MOST_EDGE_SECONDS)
        first = self.part(words[:number], None, words[number - 1].end + edge)
        return first, self.part(words[number:], words[number].start - edge, None)

    def keyed_late(self, seconds: float) -> "Speech | None":
        """What is left if the key is pressed so long after the first word began, if any word is."""
        press = self.words[0].start + seconds
        whole = [word for word in self.words if word.start >= press]
        return self.part(whole, press, None) if whole else None


class Talker(NamedTuple):
    """`name` is the speaker, or else the recording."""

    name: str
    speaker: Any
    speech: collections.deque[Speech]


def _whole(utterance: Utterance) -> Speech:
    piece = Piece(utterance.id, utterance.audio)
    return Speech(" ".join(utterance.text.split()), [piece], utterance.words)


def _strings(singles: list[Utterance], seeds: Seeds) -> Iterable[Speech]:
    for numbers, pauses in word_strings(len(singles), seeds.generator("strings")):
        chosen = [singles[number] for number in numbers]
        steps = ((u.duration or 0) + pause for u, pause in zip(chosen, pauses, strict=False))
        starts = itertools.accumulate(steps, initial=0.0)
        pieces = [Piece(u.id, u.audio, at) for u, at in zip(chosen, starts, strict=True)]
        yield Speech(" ".join(u.text.strip() for u in chosen), pieces)


def talkers_of(utterances: list[Utterance], seed: int, copy: int, join_words: bool) -> list[Talker]:
    """In a random order, which does not depend on that of the listing. Utterances need durations."""
    groups = collections.defaultdict[str, list[Utterance]](list)
    for u in utterances:
        groups[u.recording.key if u.speaker in (None, "") else str(u.speaker)].append(u)
    talkers = []
    for name, own in groups.items():
        own.sort(key=lambda u: (u.recording.key, u.offset or 0, u.id))
        singles = [u for u in own if join_words and len(u.text.split()) == 1]
        speech = [_whole(u) for u in own if not (join_words and len(u.text.split()) == 1)]
        if singles:
            speech += _strings(singles, Seeds(seed, name, copy))
        speaker = name if own[0].speaker in (None, "") else own[0].speaker
        talkers.append(Talker(name, speaker, collections.deque(speech)))
    return sorted(talkers, key=lambda talker: Seeds(seed, talker.name, copy).fraction("order"))
