"""The times of a corpus's words: writing them as CTM, and matching them to its transcripts."""

import bisect
import collections
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tetrasim.asr.transcripts.nist import first_reading, read_ctm
from tetrasim.asr.transcripts.tables import corpus_passages
from tetrasim.asr.words import words_of
from tetrasim.corpus.listing import Listing, Utterance, Word
from tetrasim.corpus.loading import listed_utterances
from tetrasim.errors import TranscriptError
from tetrasim.storage.text import one_word
from tetrasim.wording import first_of

_SIDES = {"": "1", "a": "1", "b": "2"}
_PAUSES = {"sil", "sp"}  # as aligners built on Kaldi or HTK write them
_SLACK_SECONDS = 0.1  # by which words may reach past their utterance


class _Track(NamedTuple):
    """What a CTM calls an utterance's audio, and when in the recording its times start."""

    name: str
    side: str
    zero: float = 0.0


def _side(text: str) -> str:
    return _SIDES.get(text.casefold(), text)


def _tracks(listing: Listing) -> dict[str, _Track]:
    """By id: the recording's name, or where several have that name, the utterance's own id."""
    passages = list(corpus_passages(listing))
    named = collections.defaultdict(set)
    for p in passages:
        named[p.recording, p.side].add(p.utterance.recording.audio)
    return {
        str(p.id): _Track(one_word(str(p.recording)), _side(p.side))
        if len(named[p.recording, p.side]) == 1
        else _Track(one_word(str(p.id)), _side(""), p.start)
        for p in passages
    }


def ctm_lines(listing: Listing, words: Mapping[str, Sequence[Word]]) -> Iterator[str]:
    """For words by id, whose times count from that utterance's start. They come sorted, for sclite."""
    tracks, rows = _tracks(listing), []
    for utterance in listed_utterances(listing):
        name, side, zero = tracks[utterance.id]
        shift = (utterance.offset or 0) - zero
        for text, start, end in words.get(utterance.id, ()):
            start, end = round(start + shift, 3), round(end + shift, 3)
            rows.append((name, side, start, end - start, text))
    for name, side, start, duration, text in sorted(rows):
        yield f"{name} {side} {start:.3f} {duration:.3f} {text}\n"


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, "".join(words_of(text))))


def _as_transcribed(timed: Sequence[Word], text: str) -> list[Word] | None:
    """The transcript's own words, with their case and punctuation, if `timed` spells the same."""
    pauses = _PAUSES - {*words_of(text)}
    spelled = [
        (w, letters) for w in timed if (letters := _letters(w.text)) and letters not in pauses
    ]
    owners = [word for word, letters in spelled for _ in letters]
    tokens = text.split() or [word.text for word, _ in spelled]
    if "".join(map(_letters, tokens)) != "".join(letters for _, letters in spelled):
        return None
    words, used, leading = list[Word](), 0, ""
    for token in tokens:
        if count := len(_letters(token)):
            words.append(Word(leading + token, owners[used].start, owners[used + count - 1].end))
            used, leading = used + count, ""
        elif words:  # a tag or a dash stays with the word before it
            words[-1] = words[-1]._replace(text=f"{words[-1].text} {token}")
        else:
            leading += f"{token} "
    return words


def _read_tracks(path: Path) -> dict[tuple[str, str], list[Word]]:
    tracks: dict[tuple[str, str], list[Word]] = {}
    for p in read_ctm(path):
        word = Word(first_reading(p.text), p.start, p.end)
        tracks.setdefault((str(p.recording), _side(p.side)), []).append(word)
    return {track: sorted(words, key=_middle) for track, words in tracks.items()}


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _from_ctm(listing: Listing, utterances: list[Utterance], path: Path) -> Iterator[Utterance]:
    """A name is a recording's, or else an utterance's id, whose times then start with it."""
    found, tracks = _read_tracks(path), _tracks(listing)
    sides = collections.defaultdict(list)
    for name, side in found:
        sides[name].append(side)
    for utterance in utterances:
        start = utterance.offset or 0.0
        words: list[Word] = []
        for name, side, zero in (tracks[utterance.id], _Track(one_word(utterance.id), "1", start)):
            is_mono = len(sides[name]) == 1 and utterance.audio.track is None
            if own := found.get((name, sides[name][0] if is_mono else side)):
                edges = start - zero, start - zero + (utterance.duration or 0)
                first, last = (bisect.bisect(own, edge, key=_middle) for edge in edges)
                words = [Word(text, a + zero, b + zero) for text, a, b in own[first:last]]
                break
        yield utterance._replace(words=words)


def _checked(utterance: Utterance) -> list[Word] | None:
    """Its words as transcribed, if their times are in order and lie in it."""
    start = utterance.offset or 0.0
    end = start + (utterance.duration or 0)
    if not (words := _as_transcribed(utterance.words, utterance.text)):
        return None
    in_order = all(a.start <= b.start and a.end <= b.end for a, b in itertools.pairwise(words))
    inside = start - _SLACK_SECONDS <= words[0].start and words[-1].end <= end + _SLACK_SECONDS
    if not (in_order and inside and all(word.start <= word.end for word in words)):
        return None
    # Rounded, so that words which touch do not overlap by the last bit.
    return [
        Word(w.text, *(round(min(max(t, start), end), 6) for t in (w.start, w.end))) for w in words
    ]


def with_word_times(
    listing: Listing, utterances: list[Utterance], ctm: Path | None
) -> list[Utterance]:
    """Utterances of known duration, with the times from a CTM file or else from the listing.

    Times that do not fit an utterance's transcript are dropped, and it is named.
    """
    timed, unfit = [], []
    for utterance in _from_ctm(listing, utterances, ctm) if ctm else utterances:
        words = _checked(utterance) if utterance.words else None
        if not words and (utterance.words or (ctm and utterance.text)):
            unfit.append(utterance.id)
        text = utterance.text or " ".join(word.text for word in words or ())
        timed.append(utterance._replace(words=words or (), text=text))
    if ctm and not any(utterance.words for utterance in timed):
        raise TranscriptError(f"{ctm}: has the words of no utterance of {listing}")
    if unfit:
        logging.getLogger("tetrasim").warning(
            "Kept whole, for lack of word times that match the text: %s", first_of(unfit)
        )
    return timed
