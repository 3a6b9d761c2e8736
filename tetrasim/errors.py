"""The errors that tetrasim raises. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class TetrasimError(Exception):
    """Base of every error that a user can put right. A file that cannot be opened is an `OSError`.

    >>> from tetrasim import load_channel
    >>> try:
    ...     load_channel("tetra", overrides={"codec.dtx": True})
    ... except TetrasimError as error:
    ...     print(error)
    tetra: stage codec: dtx: does not apply to the codec tetra, which takes codebooks
    """


class AudioError(TetrasimError, ValueError):
    """Audio that cannot be read, written or used."""


class FormatError(TetrasimError, ValueError):
    """A file that does not hold what its kind should, or has a format version that is unknown."""


class SettingError(TetrasimError, ValueError):
    """An argument, option or field with a value that is not allowed."""


class ChannelError(SettingError):
    """A channel that is not valid."""


class RecipeError(SettingError):
    """A recipe that is not valid."""


class NotInstalledError(TetrasimError):
    """A library, program or codebook that is needed is missing, or its installation is broken."""


class CodecError(TetrasimError):
    """A codec failed at its work, or returned what it may not."""


class StageError(TetrasimError):
    """A stage failed at its work, or returned what it may not."""


class CorpusError(TetrasimError):
    """A corpus or its listing cannot be used."""


class TranscriptError(TetrasimError):
    """Transcripts cannot be read, paired or scored."""


class CalibrationError(TetrasimError):
    """A fitted channel is too far from its radio to be used."""


class OutputError(TetrasimError):
    """An output would replace or mix with what is already there."""


class StoreError(TetrasimError):
    """An object store cannot be reached, or refuses what is asked of it."""


class WorkerError(TetrasimError):
    """Workers cannot be reached, have died, or do not see what the job sees."""


def describe(error: Exception) -> str:
    """Word an error, ours or the operating system's, as one line."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        text = str(error) or type(error).__name__
    return " ".join(text.splitlines())


@contextmanager
def naming(place: object, invalid: type[SettingError] | None = None) -> Iterator[None]:
    """Put a file's name, or another place, before the message of any of our errors.

    A bad setting in that place is raised as `invalid`.
    """
    try:
        yield
    except TetrasimError as error:
        kind = invalid if invalid and isinstance(error, SettingError) else type(error)
        raise kind(str(error) if place is None else f"{place}: {error}") from error.__cause__
