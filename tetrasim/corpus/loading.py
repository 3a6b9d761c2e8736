"""The audio of a corpus's utterances, for training and measuring."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from tetrasim.core.errors import CorpusError
from tetrasim.core.files import AnyPath
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.listing import Utterance


def listed_utterances(source: AnyPath) -> Iterator[Utterance]:
    """The utterances of a corpus in any format."""
    return (u for u in open_listing(source).utterances() if u.id is not None)


def distinct_utterances(source: AnyPath) -> list[Utterance]:
    """All of them, having checked that there are some and that no id is there twice."""
    found: dict[str, Utterance] = {}
    for utterance in listed_utterances(source):
        if found.setdefault(utterance.id, utterance) is not utterance:
            raise CorpusError(f"{source}: the id {utterance.id!r} is there twice")
    if not found:
        raise CorpusError(f"{source}: holds no audio")
    return list(found.values())


def sample_utterances(sources: Iterable[AnyPath], count: int) -> list[Utterance]:
    """Up to `count` utterances, with the recordings in a shuffled order that is always the same."""
    everything = (u for source in sources for u in listed_utterances(source))

    def order(utterance: Utterance) -> tuple[bytes, str]:
        return hashlib.sha256(utterance.recording.key.encode()).digest(), utterance.id

    return heapq.nsmallest(count, everything, key=order)


def load_utterances(
    utterances: Iterable[Utterance], rate: int | None = None
) -> Iterator[tuple[Utterance, np.ndarray, int]]:
    """Each utterance with its samples and their rate. Neighbouring segments share one reading."""
    recording, x, found_rate = None, np.zeros(0), 0
    for utterance in utterances:
        if utterance.recording != recording:
            recording = utterance.recording
            with recording.open() as stream:
                x, found_rate = stream.read(rate)
        start = round((utterance.offset or 0) * found_rate)
        end = start + round(utterance.duration * found_rate) if utterance.duration else len(x)
        yield utterance, x[start:end], found_rate


def corpus_files(*sources: AnyPath) -> Iterator[AnyPath]:
    """Every file that these corpora consist of. Nothing is read until the first is asked for."""
    for listing in map(open_listing, sources):
        yield from listing.files()
        yield from (path for u in listing.utterances() for path in u.recording.files)
