"""What a destination of shards remembers. It needs no renaming and no locks.

The state folder has ``job.json`` and ``unfinished`` as for loose files, and a receipt for each
shard. A receipt is written before its shard, to claim the names, and again after it.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from tetrasim.corpus.ledger import foreign
from tetrasim.corpus.state import FORMAT_VERSION, JOB, UNFINISHED, refuse_another, refuse_foreign
from tetrasim.errors import OutputError
from tetrasim.storage.stores import Store
from tetrasim.storage.versions import check_version


class Receipt(msgspec.Struct):
    """`stamp` is that of all that the shard was made from, and is empty until it is done."""

    name: str
    claimed: list[str]
    stamp: str = ""
    sizes: dict[str, int] = {}  # of what was written
    error: str = ""
    utterances: int = 0
    with_text: int = 0
    seconds: float = 0.0
    clipped_samples: int = 0
    failures: list[tuple[str, str]] = []
    left_out: list[tuple[str, str]] = []


class Receipts:
    """Those in the state `folder` of a `store`."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store, self.folder = store, folder

    def _file(self, kind: str, name: str) -> str:
        tag = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:24]
        return f"{self.folder}/{kind}/{tag}"

    def rows_of(self, name: str) -> str:
        """The file with a shard's lines of the manifest."""
        return self._file("rows", name)

    def _read(self, file: str) -> Receipt | None:
        try:
            with self.store.open(file) as opened:
                receipt = msgspec.json.decode(opened.read(), type=Receipt)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            return None
        # What it claims may be removed, so it must lie in the destination.
        is_inside = not any(
            name.startswith("/") or ".." in name.split("/") for name in receipt.claimed
        )
        return receipt if is_inside else None

    def get(self, name: str) -> Receipt | None:
        return self._read(self._file("receipts", name))

    def put(self, receipt: Receipt) -> None:
        self.store.write(self._file("receipts", receipt.name), msgspec.json.encode(receipt))

    def claim(self, name: str, files: list[str], earlier: Receipt | None) -> Receipt:
        """Note that these files are about to be ours, unless someone else's are in their place."""
        ours = earlier.claimed if earlier else []
        for file in files:
            if file not in ours and self.store.stamp(file):
                raise foreign(self.store.path(file))
        for file in ours:  # no reader may take what is outdated for a part of the new corpus
            self.store.remove(file)
        self.put(receipt := Receipt(name, files))
        return receipt

    def holds(self, receipt: Receipt | None, stamp: str) -> bool:
        """Whether its files are there, and were made from what has this stamp."""
        if not receipt or receipt.stamp != stamp:
            return False
        found = ((self.store.stamp(name), size) for name, size in receipt.sizes.items())
        return all(own and own[0] == size for own, size in found)

    def others(self, names: list[str]) -> Iterator[Receipt]:
        """The receipts of all but these shards."""
        known = {self._file("receipts", name) for name in names}
        files = [file for file in self.store.names(f"{self.folder}/receipts") if file not in known]
        return filter(None, map(self._read, files))

    def withdraw(self, receipt: Receipt) -> None:
        for file in (*receipt.claimed, self._file("receipts", receipt.name)):
            self.store.remove(file)

    def note(self, name: str, files: list[str]) -> None:
        """As `claim`, for files that several runs may write at once, all with the same bytes."""
        earlier = self.get(name)
        for file in set(earlier.claimed if earlier else ()) - set(files):
            self.store.remove(file)
        self.put(Receipt(name, files))

    def has_begun(self) -> bool:
        return bool(self.store.stamp(f"{self.folder}/{JOB}"))

    def check(self, job: dict[str, Any]) -> None:
        """That the destination is new, or is this job's."""
        names = [] if self.has_begun() else [name.partition("/")[0] for name in self.store.names()]
        if not self.has_begun():  # asked again, since another part may have begun meanwhile
            refuse_foreign(self.store, [name for name in names if name != self.folder])
            return
        with self.store.open(file := f"{self.folder}/{JOB}") as opened:
            try:
                earlier = dict(json.load(opened))
            except (ValueError, TypeError):
                raise OutputError(
                    f"{self.store.path(file)}: damaged; choose a new folder"
                ) from None
        if earlier.get("version") != 1:  # that is of loose files, and so another command
            check_version(self.store.path(file), earlier.get("version"), FORMAT_VERSION)
        refuse_another(self.store, job, earlier)

    def begin(self, job: dict[str, Any]) -> None:
        self.store.write(f"{self.folder}/{UNFINISHED}", b"")
        self.store.write(
            f"{self.folder}/{JOB}", json.dumps({"version": FORMAT_VERSION, **job}).encode()
        )

    def end(self) -> None:
        self.store.remove(f"{self.folder}/{UNFINISHED}")
