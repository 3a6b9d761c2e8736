"""The audio of a corpus's utterances, for training and measuring."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator

import numpy as np

from tetrasim.audio.reading import read_audio
from tetrasim.core.files import AnyPath
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.listing import Utterance


def sample_utterances(sources: Iterable[AnyPath], count: int) -> list[Utterance]:
    """Up to `count` utterances, with the recordings in a shuffled order that is always the same."""
    everything = (u for source in sources for u in open_listing(source).utterances())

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
            x, found_rate = read_audio(recording.path, rate, audio_channel=recording.audio_channel)
        start = round((utterance.offset or 0) * found_rate)
        end = start + round(utterance.duration * found_rate) if utterance.duration else len(x)
        yield utterance, x[start:end], found_rate
