"""Speech that is put on disk once, so that any utterance can then be read alone and quickly."""

import tempfile
from collections.abc import Iterable

from tetrasim.audio.writing import float_wav
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.loading import Spoken, load_utterances
from tetrasim.storage.files import AnyPath


def shelve(speech: Iterable[Spoken], folder: AnyPath) -> list[Utterance]:
    """Write the samples into one new file in `folder`. The utterances that come back are read from it."""
    shelved = []
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as archive:
        for utterance, x, rate in speech:
            start = archive.tell()
            audio = Audio(archive.name, packed=(start, archive.write(float_wav(x, rate))))
            recording = utterance.recording._replace(audio=audio)
            shelved.append(
                utterance._replace(
                    recording=recording, offset=None, words=(), inner=(), duration=len(x) / rate
                )
            )
    return shelved


def load_one(utterance: Utterance) -> Spoken:
    """An utterance that has its audio to itself."""
    (spoken,) = load_utterances([utterance])
    return spoken
