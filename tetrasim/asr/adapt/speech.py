"""The clean speech of an adaptation: what is trained on, and the speakers who are held out."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tetrasim.asr.pretrained import SHORTEST_SECONDS
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.loading import Spoken, by_recording, load_utterances
from tetrasim.corpus.shelf import shelve
from tetrasim.errors import CorpusError, describe

_HELD_OUT_SHARE, _MOST_HELD_OUT_SECONDS = 0.1, 240
_MOST_SECONDS_EACH = 40  # of one held-out speaker, unless there are too few speakers


def _shuffled(name: object) -> bytes:
    """A key for an order that looks random, and is always the same."""
    return hashlib.sha256(ascii(name).encode()).digest()


def seconds_of(utterances: Iterable[Utterance]) -> float:
    return sum(utterance.duration or 0 for utterance in utterances)


@dataclass
class Speech:
    """Utterances on a shelf, at the model's rate and no longer than its window."""

    train: list[Utterance] = field(default_factory=list)
    held_out: list[Utterance] = field(default_factory=list)
    held_out_by: str = "speakers"
    left_out: dict[str, list[str]] = field(default_factory=dict)  # ids, by the reason
    failures: list[str] = field(default_factory=list)
    not_needed: int = 0  # utterances beyond what the steps can use
    digest: str = ""


def _split(speech: Speech, utterances: list[Utterance]) -> None:
    """Hold out speakers or, if they are not known, the next best thing."""
    owners: dict[str, Callable[[Utterance], object]] = {
        "speakers": lambda u: None if u.speaker in (None, "") else str(u.speaker),
        "recordings": lambda u: u.recording.key,
        "utterances": lambda u: u.id,
    }
    for name, owner in owners.items():
        groups: dict[object, list[Utterance]] = {}
        for utterance in utterances:
            groups.setdefault(owner(utterance), []).append(utterance)
        unowned = groups.pop(None, [])
        if len(groups) > 1:
            speech.held_out_by = name
            break
    else:
        reasons = "".join(f"; {len(ids)} {why}" for why, ids in speech.left_out.items())
        reasons += "".join(f"; {failure}" for failure in speech.failures[:1])
        raise CorpusError(f"needs two usable utterances, to train on and to hold out{reasons}")

    total = seconds_of(utterances)
    wanted = min(_HELD_OUT_SHARE * total, _MOST_HELD_OUT_SECONDS)
    order, taken = sorted(groups, key=_shuffled), 0.0
    # One who says most of it would leave too little to train on.
    order.sort(key=lambda who: seconds_of(groups[who]) > total / 2)
    held: list[list[Utterance]] = []
    for who in order[:-1]:
        if taken < wanted:
            held.append(groups.pop(who))
            taken += seconds_of(held[-1])
    each = max(_MOST_SECONDS_EACH, _MOST_HELD_OUT_SECONDS / len(held))
    for own in held:
        starts = np.cumsum([0, *(u.duration or 0 for u in own)])
        speech.held_out += [u for u, start in zip(own, starts, strict=False) if start < each]
    speech.train = unowned + [u for own in groups.values() for u in own]


def prepare_speech(
    utterances: list[Utterance],
    folder: Path,
    *,
    rate: int,
    window: float,
    enough_seconds: float,
    objection: Callable[[str], str | None] | None,
) -> Speech:
    """Read recordings in a shuffled order until there is enough.

    `objection` says why a transcript cannot be learned. Without it, transcripts are not used, and
    so long utterances can be cut into pieces.
    """
    speech, digest = Speech(not_needed=len(utterances)), hashlib.sha256()

    def usable(utterance: Utterance, x: np.ndarray) -> Iterator[Spoken]:
        count = math.ceil(len(x) / (window * rate))
        why = objection and objection(utterance.text)
        if len(x) < SHORTEST_SECONDS * rate:
            why = "too short to hold a word"
        elif objection and count > 1:
            why = f"longer than the window of {window:g} s"
        if why:
            speech.left_out.setdefault(why, []).append(utterance.id)
        elif count == 1:
            yield utterance, x, rate
        else:
            for n, piece in enumerate(np.array_split(x, count)):
                yield utterance._replace(id=f"{utterance.id} {n}", text=""), piece, rate

    def failed(_: list[Utterance], error: Exception) -> None:
        speech.failures.append(describe(error))

    def read() -> Iterator[Spoken]:
        seconds = 0.0
        for group in sorted(by_recording(utterances), key=lambda g: _shuffled(g[0].id)):
            if seconds > enough_seconds / (1 - _HELD_OUT_SHARE) + _MOST_HELD_OUT_SECONDS:
                return
            speech.not_needed -= len(group)
            for whole, samples, _ in load_utterances(group, rate, failed):
                for utterance, x, _ in usable(whole._replace(place=None), samples):
                    digest.update(ascii((utterance.id, utterance.text, utterance.speaker)).encode())
                    digest.update(x.tobytes())
                    seconds += len(x) / rate
                    yield utterance, x, rate

    _split(speech, shelve(read(), folder))
    speech.digest = digest.hexdigest()
    return speech
