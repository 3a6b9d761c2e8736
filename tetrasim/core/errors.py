"""The errors that tetrasim raises. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class TetrasimError(Exception):
    """Base of every error that a user can put right."""


class AudioError(TetrasimError, ValueError):
    """Audio that cannot be read, written or used."""


class ChannelError(TetrasimError, ValueError):
    """A channel, or another setting, is not valid."""


class FormatError(TetrasimError, ValueError):
    """A file that does not hold what it should."""


class CodecError(TetrasimError):
    """A codec, program or codebook is missing or does not work."""


class CorpusError(TetrasimError):
    """A listing or a destination that cannot be used."""


def describe(error: Exception) -> str:
    """Word an error, ours or the operating system's, as one line."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        text = str(error) or type(error).__name__
    return " ".join(text.splitlines())


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put a file's name, or another place, before the message of any of our errors."""
    try:
        yield
    except TetrasimError as error:
        raise type(error)(f"{place}: {error}") from None
