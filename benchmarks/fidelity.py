"""How close the codec and the link come. Needs the test data and PESQ."""

from pathlib import Path

import numpy as np
from scipy import signal

import tetrasim
from benchmarks.harness import data_folder, etsi_program, row, table, utterances
from tetrasim.audio.spectra import decibels, power_spectra
from tetrasim.link.links import Fading
from tetrasim.reports.figures import plot, save

ROOT = Path(__file__).parents[1]


def _codec(**fields: object) -> tetrasim.Channel:
    return tetrasim.Channel([{"type": "codec", **fields}])


def _pesq(channel: tetrasim.Channel, speech: list[np.ndarray]) -> float:
    from pesq import pesq

    return float(np.mean([pesq(8000, x, channel(x, 8000), "nb") for x in speech]))


def _spectral_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The rms difference of the spectra from 125 to 3400 Hz, in frames within 30 dB of the loudest."""
    a, b = (decibels(power_spectra(z)[:, 4:110]) for z in (x, y))
    return float(
        np.sqrt(((a - b) ** 2).mean(axis=1))[a.mean(axis=1) > a.mean(axis=1).max() - 30].mean()
    )


def codecs() -> None:
    """On speech that our codebooks were not trained on."""
    read = utterances("read-speech/test-other.jsonl", 8000)
    an4 = utterances("an4/test.jsonl", 8000)
    band = signal.butter(4, (300, 3400), "band", output="sos", fs=8000)
    sets = [
        read,
        [x for x in an4 if len(x) > 12000],
        utterances("read-speech/german.jsonl", 8000),
        [signal.sosfilt(band, x) for x in read[::2]],
    ]
    theirs = str(data_folder() / "tetra-reference" / "tables.json")
    variants = {
        "`tetra`": {},
        "`tetra` with ETSI's codebooks": {"codebooks": theirs},
        "`amr475`": {"name": "amr475"},
    }
    variants |= {"`tetra-etsi`": {"name": "tetra-etsi"}} if etsi_program("scoder") else {}
    table(
        "codec",
        "PESQ, test-other",
        "AN4 test",
        "German",
        "300-3400 Hz",
        "1 % bit errors",
        "log-spectral distance, dB",
    )
    for name, fields in variants.items():
        channel = _codec(**fields)
        damaged = _codec(**fields, link={"type": "bit-errors", "rate": 0.01})
        distance = float(np.mean([_spectral_distance(x, channel(x, 8000)) for x in read]))
        row(
            name,
            *(_pesq(channel, speech) for speech in sets),
            _pesq(damaged, read),
            distance,
        )


def link_plot() -> None:
    """Redraws docs/link.png."""
    speech = utterances("read-speech/test-other.jsonl", 8000)[::5]
    levels = np.arange(4, 31, 2.0)
    figure, rates = plot("Es/N0, dB", "error rate, %", size=(10, 3.8))
    rates.set(yscale="log", ylim=(0.05, 100), subplotspec=figure.add_gridspec(1, 2)[0])
    quality = figure.add_subplot(rates.get_gridspec()[1], xlabel="Es/N0, dB", ylabel="PESQ")
    rng, codec = np.random.default_rng(0), tetrasim.open_codec("tetra")
    frames = rng.integers(0, 2, (40000, 137), np.uint8)
    for model in ("static", "TU50", "HT200"):
        sent = [
            Fading(model=model, es_n0_db=level).transmit(frames, codec, rng) for level in levels
        ]
        (line,) = rates.plot(
            levels, [100 * s.events["raw_bit_error_rate"] for s in sent], label=f"{model}, raw bits"
        )
        rates.plot(
            levels,
            [100 * s.lost.mean() for s in sent],
            "--",
            color=line.get_color(),
            label="lost frames",
        )
        links = ({"type": "fading", "model": model, "es_n0_db": float(level)} for level in levels)
        quality.plot(
            levels, [_pesq(_codec(link=link), speech) for link in links], ".-", label=model
        )
    quality.grid(alpha=0.3)
    quality.legend()
    rates.legend(fontsize=8, ncols=2)
    save(figure, ROOT / "docs" / "link.png")
