"""The audio of a corpus's utterances, for training and measuring."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tetrasim.corpus.audio import MOST_OVERSHOOT_SECONDS, Audio, warn_of_long_durations
from tetrasim.corpus.formats import Source, open_listing
from tetrasim.corpus.listing import Utterance
from tetrasim.errors import CorpusError, StoreError, TetrasimError, naming

Spoken = tuple[Utterance, np.ndarray, int]


def listed_utterances(source: Source) -> Iterator[Utterance]:
    """The utterances of a corpus in any format."""
    return (u for u in open_listing(source).utterances() if u.id is not None)


def distinct_utterances(source: Source) -> list[Utterance]:
    """All of them, having checked that there are some and that no id is there twice."""
    found: dict[str, Utterance] = {}
    for utterance in listed_utterances(source):
        if found.setdefault(utterance.id, utterance) is not utterance:
            raise CorpusError(f"{source}: the id {utterance.id!r} is there twice")
    if not found:
        raise CorpusError(f"{source}: holds no audio")
    return list(found.values())


def sample_utterances(sources: Iterable[Source], count: int) -> list[Utterance]:
    """Up to `count` utterances, with the recordings in a shuffled order that is always the same."""
    everything = (u for source in sources for u in listed_utterances(source))

    def order(utterance: Utterance) -> tuple[bytes, str]:
        return hashlib.sha256(utterance.recording.key.encode()).digest(), utterance.id

    return heapq.nsmallest(count, everything, key=order)


def by_recording(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Those that share their audio together, in the order in which each audio first comes."""
    groups: dict[Audio, list[Utterance]] = {}
    for utterance in utterances:
        groups.setdefault(utterance.recording.audio, []).append(utterance)
    return list(groups.values())


def _stop(_: list[Utterance], error: Exception) -> None:
    raise error


def load_utterances(
    utterances: Iterable[Utterance],
    rate: int | None = None,
    failed: Callable[[list[Utterance], Exception], None] = _stop,
) -> Iterator[Spoken]:
    """Each utterance with its samples and their rate. They come `by_recording`, each read once.

    `failed` is given those that cannot be had, and why.
    """
    too_long = []
    for group in by_recording(utterances):
        try:
            with group[0].recording.audio.open() as stream:
                x, found_rate = stream.read(rate)
        except StoreError:  # the rest would fail too
            raise
        except (TetrasimError, OSError) as error:
            failed(group, error)
            continue
        length = len(x) / found_rate
        for utterance in group:
            try:
                with naming(utterance.id):
                    offset, duration = utterance.audio.span(length)
            except TetrasimError as error:
                failed([utterance], error)
                continue
            too_long += [utterance.id] * (
                utterance.audio.overshoot(length) > MOST_OVERSHOOT_SECONDS
            )
            start = round(offset * found_rate)
            part = x[start : start + round(duration * found_rate)]
            # A view would keep the whole recording in memory.
            yield utterance, part.copy() if len(part) < len(x) else x, found_rate
    warn_of_long_durations(too_long)


def corpus_files(*sources: Source) -> Iterator[str]:
    """Every file that these corpora consist of. Nothing is read until the first is asked for."""
    for listing in map(open_listing, sources):
        yield from listing.account().files
        yield from (path for u in listing.utterances() for path in u.recording.audio.files)
