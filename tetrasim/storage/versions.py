"""The format version that every stored file carries."""

from tetrasim.errors import FormatError


def check_version(path: object, found: object, current: int) -> None:
    """Refuse a stored file whose format this release does not know."""
    if type(found) is int and found > current:
        raise FormatError(f"{path}: format version {found} needs a newer tetrasim")
    if type(found) is not int or found != current:
        raise FormatError(f"{path}: expected version = {current}, found {found or 'none'!r}")
