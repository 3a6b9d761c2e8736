"""Calibrating from files."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tetrasim.audio.spectra import RATE
from tetrasim.calibration.paired import fit_pairs
from tetrasim.calibration.paper import measure_probe, paper_channel
from tetrasim.calibration.probe import SWEEPS, find_tones
from tetrasim.calibration.recordings import Pair, read_pair
from tetrasim.calibration.result import Calibration, codec_table
from tetrasim.calibration.unpaired import fit_unpaired
from tetrasim.corpus.formats import Source
from tetrasim.corpus.loading import load_utterances, sample_utterances
from tetrasim.errors import AudioError
from tetrasim.storage.files import AnyPath

_MOST_RECORDINGS = 2000


def _without_sweeps(pair: Pair, start: int) -> Pair:
    usable = pair.usable.copy()
    usable[start + SWEEPS[0].start : start + SWEEPS[-1].stop + RATE // 4] = False
    return pair._replace(usable=usable)


def calibrate_pairs(
    files: Sequence[tuple[AnyPath, AnyPath]],
    *,
    codec: str = "tetra",
    paper: bool = False,
    force: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """Fit a channel to what a radio made of known audio. The result has a `verdict` and `save(path)`.

    Args:
        files: Pairs of a sent and a received file.
        codec: The radio's codec, or ``none``.
        paper: Measure the channel of Stein et al. from the probe, instead of fitting.
        force: Take each pair in its order, even if its files seem to be swapped.
        advance: Is called after each step of the fit.

    >>> calibrate_pairs([("probe.wav", "received.wav")]).save("radio.toml")  # doctest: +SKIP
    """
    codec_table(codec)  # before any audio is read
    pairs = [read_pair(sent, received, check_order=not force) for sent, received in files]
    return fit_recordings(pairs, codec, paper=paper, advance=advance)


def fit_recordings(
    pairs: Sequence[Pair],
    codec: str,
    *,
    paper: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """The same for pairs that are already aligned."""
    pairs, measured = list(pairs), None
    for number, pair in enumerate(pairs):
        if tones := find_tones(pair.sent):
            measured = measure_probe(pair.sent[tones.start :], pair.received[tones.start :])
            examples = {"clean": pair.sent, "real": pair.received}
            if codec_table(codec):  # a speech codec mistreats tones, and at random
                pairs[number] = _without_sweeps(pair, tones.start)
    if not paper:
        result = fit_pairs(pairs, codec, advance)
    elif measured:
        result = paper_channel(measured, codec)
        result.examples = examples | {"simulated": result.through(examples["clean"])}
    else:
        raise AudioError(
            "the paper's channel needs a pair whose sent file is from `tetrasim probe`, "
            "and was recorded to its end"
        )
    if measured:
        result.measurements = measured
        result.findings |= measured.findings()
    return result


def calibrate_unpaired(
    received: Source,
    like: Source,
    *,
    codec: str = "tetra",
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """Fit a channel to a radio's traffic, of which nobody has the clean speech.

    Args:
        received: A corpus or a file of the traffic.
        like: A clean corpus, which the channel is to make sound like that.
        codec: The radio's codec, or ``none``.
        advance: Is called after each step of the fit.

    >>> calibrate_unpaired("logs", "data/train").save("radio.toml")  # doctest: +SKIP
    """
    codec_table(codec)  # before any audio is read

    def speech(source: Source) -> Iterator[np.ndarray]:
        utterances = sample_utterances([source], _MOST_RECORDINGS)
        return (x for _, x, _ in load_utterances(utterances, RATE))

    return fit_unpaired(speech(received), speech(like), codec, advance)
