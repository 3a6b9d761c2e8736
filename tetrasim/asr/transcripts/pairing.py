"""Deciding which words of a hypothesis are compared with which of the reference."""

import bisect
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.asr.transcripts.nist import IGNORED
from tetrasim.asr.transcripts.passage import Passage, Transcript
from tetrasim.asr.words import Marked
from tetrasim.errors import TranscriptError
from tetrasim.storage.text import one_word

Tracks = dict[tuple[str, str], list[Passage]]  # by recording and side
_SAME_SIDES = {"1": "a", "2": "b"}
_SAME_SECONDS = 0.006  # times are written with two or three decimals


class Pairing(NamedTuple):
    """Texts by id. All hypotheses have the ids of the reference, so that they can be compared."""

    said: dict[str, str]
    speakers: dict[str, Any]
    heard: list[dict[str, str]]
    passages: dict[str, list[Passage]]  # of the reference


def _joined(passages: Iterable[Passage]) -> str:
    texts = [p.text for p in sorted(passages, key=lambda p: p.start) if not _is_ignored(p)]
    kind = Marked if any(isinstance(text, Marked) for text in texts) else str
    return kind(" ".join(texts))


def _is_ignored(passage: Passage) -> bool:
    return bool(IGNORED.search(passage.text))


def _by_id(transcript: Transcript) -> dict[str, Passage]:
    found: dict[str, Passage] = {}
    for passage in transcript.passages:
        if found.setdefault(name := one_word(str(passage.id)), passage) is not passage:
            raise TranscriptError(f"{transcript.path}: the id {name!r} is there twice")
    return found


def _matching(names: Iterable[str], known: Collection[str], *, loosely: bool) -> dict[str, str]:
    """For each name the known one that it means: itself or, `loosely`, the only one spelled alike.

    Letter case may then differ, as in sclite, and one of them may be a file's whole path.
    """

    def bare(name: str) -> str:
        return (
            Path(name).stem.casefold()
            if os.path.splitext(name)[1][1:2].isalpha()
            else name.casefold()
        )

    alike: dict[str, list[str]] = {}
    for name in known if loosely else ():
        for spelling in {name.casefold(), bare(name)}:
            alike.setdefault(spelling, []).append(name)
    found = {}
    for name in names:
        options = (
            [name] if name in known else alike.get(name.casefold()) or alike.get(bare(name), [])
        )
        found[name] = options[0] if len(options) == 1 else name
    return found if len(set(found.values())) == len(found) else {name: name for name in found}


def _with_ids(reference: Transcript, said: dict[str, Passage], other: Transcript) -> dict[str, str]:
    heard = _by_id(other)
    if reference.format == "lines":
        shorter, longer = sorted((reference, other), key=lambda each: len(each.passages))
        if any(passage.text for passage in longer.passages[len(shorter.passages) :]):
            raise TranscriptError(
                f"{other.path}: has {len(heard):,} lines, but {reference.path} has {len(said):,}"
            )
        return {name: heard[name].text if name in heard else "" for name in said}
    loosely = (reference.is_nist or other.is_nist) and not heard.keys() <= said.keys()
    return {new: heard[old].text for old, new in _matching(heard, said, loosely=loosely).items()}


def _tracks(passages: Iterable[Passage]) -> Tracks:
    """An utterance that says nothing of its recording stands for one of its own name."""
    tracks: Tracks = {}
    for passage in passages:
        name = one_word(str(passage.recording or passage.id))
        side = passage.side.casefold()
        tracks.setdefault((name, _SAME_SIDES.get(side, side)), []).append(passage)
    return tracks


def _lined_up(reference: Transcript, said: Tracks, other: Transcript) -> Tracks:
    """A hypothesis's passages under the tracks of the reference."""
    heard, sides = _tracks(other.passages), dict[str, list[str]]()
    for name, side in said:
        sides.setdefault(name, []).append(side)
    names = _matching({name for name, _ in heard}, sides, loosely=True)
    if len(names) == len(sides) == 1 and (reference.is_named_by_file or other.is_named_by_file):
        names = dict(zip(names, sides, strict=True))
    lined_up: Tracks = {}
    for (name, side), passages in heard.items():
        own = sides.get(names[name], [side])
        side = own[0] if len(own) == 1 and "" in (side, own[0]) else side
        lined_up.setdefault((names[name], side), []).extend(passages)
    return lined_up


def _in_segments(segments: list[Passage], words: list[Passage]) -> list[list[Passage]]:
    """As in sclite, a word belongs to the first segment that ends after its middle, or to the last."""
    ends = list(itertools.accumulate((segment.end for segment in segments), max))
    found: list[list[Passage]] = [[] for _ in segments]
    for word in words:
        found[min(bisect.bisect_right(ends, (word.start + word.end) / 2), len(ends) - 1)].append(
            word
        )
    return found


def _same_segments(segments: list[Passage], others: list[Passage]) -> list[list[Passage]] | None:
    """Each segment's own among `others`, if all of those have the times of one."""
    starts, found = [segment.start for segment in segments], [list[Passage]() for _ in segments]
    for other in (other for other in others if other.text):
        first, last = (
            bisect.bisect(starts, other.start + sign * _SAME_SECONDS) for sign in (-1, 1)
        )
        same = (i for i in range(first, last) if abs(segments[i].end - other.end) < _SAME_SECONDS)
        if (place := min(same, key=lambda i: len(found[i]), default=None)) is None:
            return None
        found[place].append(other)
    return found


def _outside_ignored(segments: list[Passage], heard: list[Passage]) -> list[Passage]:
    spans = [(segment.start, segment.end) for segment in segments if _is_ignored(segment)]
    return [p for p in heard if not any(a < (p.start + p.end) / 2 < b for a, b in spans)]


def _reference_tracks(reference: Transcript, others: list[Transcript]) -> Tracks:
    """The reference, divided no more finely than the hypotheses are."""
    passages = reference.passages
    names = {name for other in others for name, _ in _tracks(other.passages)}
    if any(p.id and one_word(p.id) in names for p in passages):  # such as a CTM by utterance
        return _tracks(p._replace(recording=None, side="") for p in passages)
    if not all(p.side for other in others for p in other.passages):
        return _tracks(p._replace(side="") for p in passages)
    return _tracks(passages)


def _units(
    name: str, segments: list[Passage], heard: list[tuple[str, list[Passage]]]
) -> Iterator[tuple[str, list[Passage], list[list[Passage]]]]:
    """The ids of one track, each with its part of the reference and of every hypothesis.

    That is segment by segment where every hypothesis allows it, and else the track as a whole.
    """
    parts = [
        (_in_segments if kind == "ctm" else _same_segments)(segments, own) for kind, own in heard
    ]
    if segments[1:] and all(parts):
        for number, (segment, *own) in enumerate(zip(segments, *filter(None, parts), strict=True)):
            if not _is_ignored(segment):
                yield segment.id or f"{name}@{segment.start:g}#{number}", [segment], own
    else:
        yield name, segments, [_outside_ignored(segments, own) for _, own in heard]


def _by_time(reference: Transcript, others: list[Transcript]) -> Pairing:
    said = _reference_tracks(reference, others)
    heard = [_lined_up(reference, said, other) for other in others]
    pairing = Pairing({}, {}, [{} for _ in others], {})
    for track, segments in said.items():
        timed = [segment for segment in segments if segment.text or segment.end] or segments
        segments = sorted(timed, key=lambda segment: segment.start)
        if reference.format == "ctm":  # words are no segments
            segments = [Passage(_joined(segments))]
        found = [
            (other.format, own.get(track, [])) for other, own in zip(others, heard, strict=True)
        ]
        for unit, passages, parts in _units("-".join(filter(None, track)), segments, found):
            speakers = {passage.speaker for passage in passages if passage.text}
            pairing.speakers[unit] = speakers.pop() if len(speakers) == 1 else None
            pairing.said[unit], pairing.passages[unit] = _joined(passages), passages
            for texts, own, part in zip(pairing.heard, heard, parts, strict=True):
                if track in own:
                    texts[unit] = _joined(part)
    for texts, own in zip(pairing.heard, heard, strict=True):
        texts |= {"-".join(filter(None, t)): _joined(own[t]) for t in own if t not in said}
    return pairing


def one_for_each_system(reference: Transcript, others: list[Transcript]) -> list[Transcript]:
    """Files that are each named after another recording of the reference are one hypothesis."""
    if not others[1:] or not all(other.is_named_by_file for other in others):
        return others
    known = {name for name, _ in _tracks(reference.passages)}
    names = [one_word(other.path.stem) for other in others]
    if len(known.intersection(_matching(names, known, loosely=True).values())) < len(others):
        return others
    passages = [passage for other in others for passage in other.passages]
    return [
        Transcript(Path(f"{others[0].path} and {len(others) - 1} more"), "recordings", passages)
    ]


def pair_up(reference: Transcript, others: list[Transcript]) -> Pairing:
    """By id where all have ids, and else by recording and time."""
    bare = [each for each in (reference, *others) if each.format == "lines"]
    if bare and len(bare) <= len(others):
        raise TranscriptError(
            f"{bare[0].path}: its lines have no ids, so nothing says what each belongs to"
        )
    if all(passage.id for each in (reference, *others) for passage in each.passages):
        said = _by_id(reference)
        texts = {name: passage.text for name, passage in said.items()}
        speakers = {name: passage.speaker for name, passage in said.items()}
        by_id = [_with_ids(reference, said, other) for other in others]
        pairing = Pairing(texts, speakers, by_id, {name: [own] for name, own in said.items()})
    else:
        pairing = _by_time(reference, others)
    for other, heard in zip(others, pairing.heard, strict=True):
        if heard and pairing.said and pairing.said.keys().isdisjoint(heard):
            raise TranscriptError(
                f"{other.path}: none of its ids is in {reference.path}; "
                f"compare {min(heard)} with {min(pairing.said)}"
            )
    return pairing
