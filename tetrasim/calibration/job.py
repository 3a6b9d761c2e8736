"""Calibrating from files."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tetrasim.audio.spectra import RATE
from tetrasim.calibration.paired import fit_pairs, read_pair
from tetrasim.calibration.probe import is_probe, make_probe, measure_probe, paper_channel
from tetrasim.calibration.result import Calibration, codec_table
from tetrasim.calibration.unpaired import fit_unpaired
from tetrasim.channel import Channel
from tetrasim.corpus.formats import Source
from tetrasim.corpus.loading import load_utterances, sample_utterances
from tetrasim.errors import AudioError
from tetrasim.storage.files import AnyPath

_MOST_RECORDINGS = 2000


def _check_codec(name: str) -> None:
    if table := codec_table(name):
        Channel([table])


def calibrate_pairs(
    files: Sequence[tuple[AnyPath, AnyPath]],
    *,
    codec: str = "tetra",
    paper: bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """Fit a channel to what a radio made of known audio. The result has `findings` and `save(path)`.

    Args:
        files: Pairs of a sent and a received file.
        codec: The radio's codec, or ``none``.
        paper: Measure the channel of Stein et al. from the probe, instead of fitting.
        advance: Is called after each step of the fit.

    >>> calibrate_pairs([("probe.wav", "received.wav")]).save("radio.toml")  # doctest: +SKIP
    """
    _check_codec(codec)
    pairs = [read_pair(sent, received) for sent, received in files]
    measured = None
    for number, pair in enumerate(pairs):
        if is_probe(pair.sent, pair.start):
            sent, received = (np.pad(x, (pair.start, 0)) for x in (pair.sent, pair.received))
            measured = measure_probe(sent, received)
            if codec_table(codec):  # a speech codec mistreats tones, and at random
                sweeps = make_probe().sweeps
                tones = slice(
                    sweeps[0].start - pair.start, sweeps[-1].stop - pair.start + RATE // 4
                )
                pairs[number] = pair._replace(ignored=tones)
    if not paper:
        result = fit_pairs(pairs, codec, advance)
    elif measured:
        result = paper_channel(measured, codec)
        simulated = result.through(sent)
        result.examples = {"clean": sent, "real": received, "simulated": simulated}
    else:
        raise AudioError(
            "the paper's channel needs a pair whose sent file is from `tetrasim probe`"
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
    _check_codec(codec)

    def speech(source: Source) -> Iterator[np.ndarray]:
        utterances = sample_utterances([source], _MOST_RECORDINGS)
        return (x for _, x, _ in load_utterances(utterances, RATE))

    return fit_unpaired(speech(received), speech(like), codec, advance)
