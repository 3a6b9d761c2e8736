"""Taking over a destination whose state has format version 1, as releases up to 0.2.0 wrote it."""

import hashlib
import json
import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any

from tetrasim.channel import Channel
from tetrasim.corpus.account import FAILURES, MANIFEST
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.ledger import AudioLedger, ListingLedger, digest_of
from tetrasim.corpus.state import Record, Records, State
from tetrasim.storage.files import stamp

# A stage was known by the name of its class, which but for these was its type's in title case.
_CLASSES_THEN = {"level": "LevelStage", "codec": "CodecStage", "push-to-talk": "PushToTalk"}
_ALGORITHMS_THEN = {"level": 1, "noise": 2}  # of the stages that have changed since
_READ_ALIKE = (".wav", ".flac", ".sph")  # of others, such as chained Ogg, more may be read now


def _fingerprint_then(channel: Channel) -> str:
    identities = [
        [name, _CLASSES_THEN.get(kind, kind.title()), _ALGORITHMS_THEN.get(kind, algorithm), *rest]
        for name, kind, algorithm, *rest in channel.identities()
    ]
    return hashlib.sha256(json.dumps(identities, sort_keys=True).encode()).hexdigest()


def _drew_a_links_rate(record: Record) -> bool:
    """Those were drawn as whole numbers."""
    drawn = (name for output in record.outputs for name in output.drawn)
    return any(name.endswith((".link.rate", ".link")) for name in drawn)


def upgraded_job(job: dict[str, Any], source: str, channel: Channel) -> dict[str, Any]:
    """The settings as they would be stored now. Nothing is changed on disk."""
    job = job | {"command": "corpus", "suffix": "", "choice of clean targets": False}
    if job.get("channel") == _fingerprint_then(channel):
        job["channel"] = channel.fingerprint()
    if job.get("source") in [os.path.join(source, name) for name in (MANIFEST, "manifest.json")]:
        job["source"] = source  # a folder stood for its manifest
    return job


def upgrade_files(state: State, channel: Channel) -> None:
    """Note what was written, and withdraw the records of what would now come out otherwise."""
    changed = any(kind in _ALGORITHMS_THEN for _, kind, *_ in channel.identities())
    with closing(Records(state.folder)) as records:
        AudioLedger(state.root).note(o.path for record in records.history() for o in record.outputs)
        outdated = [r for r in records if r.outputs and (changed or _drew_a_links_rate(r))]
    state.note([Record(record.key, "", [], "made by an earlier release") for record in outdated])
    if outdated:
        logging.getLogger("tetrasim").warning(
            "This release has put the channel right, so what an earlier one wrote is made again."
        )
    if (failures := Path(state.root, FAILURES)).is_file():
        ListingLedger(state.root).note(FAILURES, digest_of(failures))


def still_holds(record: Record, audio: Audio) -> bool:
    """Whether a record of version 1, which knew a file by its name, size and time, is of this audio."""
    if not all(path.lower().endswith(_READ_ALIKE) for path in audio.files):
        return False
    name = audio.path if audio.command else os.path.basename(audio.path)
    facts = name, audio.track, *map(stamp, audio.files)
    return record.stamp == hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
