"""A recipe's speech as logs of traffic."""

from collections.abc import Iterator
from pathlib import Path

from tetrasim.channel import Channel
from tetrasim.corpus.account import FAILURES, MANIFEST
from tetrasim.corpus.listing import Listing, Utterance
from tetrasim.corpus.loading import listed_utterances
from tetrasim.corpus.running import Running, run_job
from tetrasim.errors import CorpusError
from tetrasim.traffic.job import WINDOWS, TrafficJob
from tetrasim.traffic.settings import load_traffic

_LOG_SECONDS = 120  # the bootstrap draws logs, so a small test set should make several


def heard_in_logs(
    listing: Listing, folder: Path, radio: Channel, *, seed: int, copies: int, silent: bool
) -> Iterator[Utterance]:
    """The windows that have speech or, if `silent`, the transmissions that have none."""
    job = TrafficJob(
        listing, folder, radio, load_traffic(), seconds=_LOG_SECONDS, seed=seed, copies=copies
    )
    if run_job(job, Running(jobs=1)).failed:
        raise CorpusError(f"{listing}: some of it cannot be used; see {folder / FAILURES}")
    for utterance in listed_utterances(folder / (MANIFEST if silent else WINDOWS)):
        if bool(utterance.text) != silent:
            log = f"{folder.name} {utterance.recording.stem}"
            yield utterance._replace(id=f"{folder.name} {utterance.id}", speaker=log, place=None)
