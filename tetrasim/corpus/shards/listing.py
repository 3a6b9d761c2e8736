"""Recognising shards, and reading them as any other listing is read."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tetrasim.audio.finding import is_audio_name
from tetrasim.corpus.account import Account
from tetrasim.corpus.listing import Listing, Utterance
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.shards import nemo, tars
from tetrasim.corpus.shards.base import Format, Shard
from tetrasim.corpus.shards.parquet import Parquet
from tetrasim.corpus.shards.shar import Shar
from tetrasim.corpus.shards.webdataset import WebDataset
from tetrasim.corpus.state import UNFINISHED, unfinished
from tetrasim.errors import CorpusError, NotInstalledError
from tetrasim.storage.remote import INSTALL
from tetrasim.storage.stores import Store, store_and_name, store_of

FORMATS: tuple[type[Format], ...] = (Shar, nemo.TarredNemo, Parquet, WebDataset)
_STATE_FOLDERS = sorted({kind.state_folder for kind in FORMATS})
_SUFFIXES = (*tars.SUFFIXES, ".parquet")
# Beside one of these, an archive is more likely the download that a loose corpus came from.
_LOOSE_LISTING = re.compile(
    r"wav\.scp|data\.list|metadata\.\w+|.*(manifest|cuts|recordings).*\.json.*"
)


def _without_loose_audio(names: Iterable[str]) -> list[str]:
    """The names that are not hidden, or none if there is audio among them."""
    found, nested = [], set[str]()
    for name in names:
        *folders, own = name.split("/")
        if state := [n for n, folder in enumerate(folders) if folder in _STATE_FOLDERS]:
            nested |= {"/".join([*folders[: state[0]], ""])} - {""}
        elif not any(part.startswith(".") for part in (*folders, own)):
            if is_audio_name(own):
                return []
            found.append(name)
    return [name for name in found if not name.startswith(tuple(nested))]  # corpora that we wrote


def _matching(store: Store, pattern: str) -> list[str]:
    """Names with a star, or with braces as in ``shard-{000..099}.tar``."""
    try:
        from braceexpand import braceexpand
    except ImportError:
        raise NotInstalledError(f"a pattern of shards needs braceexpand; {INSTALL}") from None
    present, found = [name for name in store.names() if "/" not in name], []
    try:
        for name in braceexpand(pattern):
            if not (own := fnmatch.filter(present, name)):
                raise CorpusError(f"{store.path(name)}: no such file")
            found += own
    except ValueError as error:
        raise CorpusError(f"{store.path(pattern)}: {error}") from None
    return list(dict.fromkeys(found))


def _candidates(path: Path) -> tuple[Store, list[str]]:
    """The files that a source stands for, if they could be shards."""
    store, name = store_and_name(path)
    is_file = bool(name and store.stamp(name))
    if name.lower().endswith(_SUFFIXES) and (is_file or re.search(r"[*{]", name)):
        return store, [name] if is_file else _matching(store, name)
    if is_file and name != nemo.MANIFEST:
        return store, []
    store = store if is_file else store_of(path)
    names = _without_loose_audio(store.names())
    return store, [own for own in names if not is_file or "/" not in own]


class Sharded(Listing):
    """Commands other than `corpus` hold its utterances, and read their audio when they need it."""

    def __init__(self, path: Path, source: Format, shards: list[Shard], names: list[str]) -> None:
        super().__init__(path, source.reading)
        self.format, self.shards = source, shards
        self._used = {name for shard in shards for name in (*shard.files, *source.outputs(shard))}
        self._used |= source.joined(shards).keys()
        self.other_files = [name for name in names if name not in self._used]

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        store, names = _candidates(path)
        if not any(name.lower().endswith(_SUFFIXES) for name in names):
            return None
        if any(store.stamp(f"{folder}/{UNFINISHED}") for folder in _STATE_FOLDERS):
            raise unfinished(store)
        for kind in FORMATS:
            if kind is Parquet and any(_LOOSE_LISTING.fullmatch(name) for name in names):
                return None
            if shards := (source := kind(store, reading)).find(names):
                return cls(path, source, shards, names)
        return None

    @functools.cached_property
    def _all(self) -> tuple[list[Utterance], list[str]]:
        """The utterances, and why shards failed. One that did is an utterance that fails too."""
        found, failures = [], []
        for shard in self.shards:
            try:
                found += list(self.format.utterances(shard))
            except CorpusError as error:
                found.append(self.format.broken(shard.name, shard.name, str(error)))
                failures.append(str(error))
        if len(failures) == len(self.shards):
            raise CorpusError(failures[0])
        return found, failures

    def _read(self, account: Account) -> Iterator[Utterance]:
        utterances, failures = self._all
        for reason in failures:
            account.leave_out(reason, "a shard that cannot be read")
        source = self.format
        for name in (*self._used, *source.store.names(source.state_folder)):
            account.uses(source.store.path(name))
        return iter(utterances)
