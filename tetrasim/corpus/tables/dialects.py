"""Where the toolkits' tables differ."""

from typing import NamedTuple

from tetrasim.corpus.tables.columns import KNOWN, Names, names_a_file, usual
from tetrasim.corpus.tables.files import Delimited, FairseqPaths, JsonById, TableFile


class Dialect(NamedTuple):
    """What a toolkit makes of a table."""

    name: str
    known: Names = KNOWN
    clips: str = ""  # the folder beside the table that paths start in
    bare_suffixes: tuple[str, ...] = ()  # what a path without a suffix may stand for
    absolute: bool = False  # whether it reads paths from where it runs, and so needs whole ones
    lower_case: bool = False  # whether it needs its own spelling of the columns' names


_WHOLE_FILES: Names = {**KNOWN, "start": (), "end": (), "duration": (), "channel": ()}
_OTHER_TEXTS = tuple(name for name in KNOWN["text"] if name != "text")

PLAIN = Dialect("table")
NEMO = Dialect(
    "NeMo",
    {
        **KNOWN,
        "audio": ("audio_filename", "audio_filepath"),
        "text": ("text", "text_filepath", "normalized_text", *_OTHER_TEXTS),
        "id": ("id",),
        "speaker": ("speaker", *KNOWN["speaker"]),
        "start": ("offset",),
        "end": (),
    },
)
AUDIOFOLDER = Dialect("audiofolder", {**_WHOLE_FILES, "id": ("id",)}, lower_case=True)
COMMON_VOICE = Dialect(
    "Common Voice",
    {**_WHOLE_FILES, "audio": ("path",), "id": ("id",)},
    clips="clips/",
    bare_suffixes=(".mp3",),
    lower_case=True,
)
LJSPEECH = Dialect("LJSpeech", _WHOLE_FILES, "wavs/", (".wav", ".flac", ".mp3", ".ogg"))
SPEECHBRAIN = Dialect(
    "SpeechBrain",
    {**KNOWN, "text": ("wrd", "words", *KNOWN["text"]), "start": ("start",), "end": ("stop",)},
    absolute=True,
)
WENET = Dialect("WeNet", {**KNOWN, "id": ("key",), "start": ("start",)}, absolute=True)
FAIRSEQ = Dialect("fairseq", {**_WHOLE_FILES, "audio": ("audio",)}, absolute=True)


def dialect_of(file: TableFile, own_names: list[str]) -> Dialect:
    """The toolkit that a table with these columns is for."""
    names = set(map(usual, own_names))
    if isinstance(file, Delimited) and file.numbered:
        return LJSPEECH
    if isinstance(file, FairseqPaths) or {"audio", "n_frames"} <= names:
        return FAIRSEQ
    if names & {"audio_filepath", "audio_filename"}:
        return NEMO
    if file.path.stem.lower() == "metadata" and any(map(names_a_file, names)):
        return AUDIOFOLDER
    if {"key", "wav"} <= names:
        return WENET
    has_its_names = {"id", "wav"} <= names and ("ID" in own_names or names & {"wrd", "spk_id"})
    if isinstance(file, JsonById) or has_its_names:
        return SPEECHBRAIN
    if "path" in names and ("client_id" in names or file.path.with_name("clips").is_dir()):
        return COMMON_VOICE
    return PLAIN
