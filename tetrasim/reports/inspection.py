"""The pages of `tetrasim inspect` and `tetrasim calibrate`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tetrasim.audio.alignment import MOST_RECEIVED_SECONDS, MOST_SENT_SECONDS, align
from tetrasim.audio.comparison import harmonic_levels, level_curve, speech_response, speech_spectrum
from tetrasim.audio.levels import active_level_db, amplitude
from tetrasim.audio.reading import open_audio, read_audio
from tetrasim.audio.resampling import resample
from tetrasim.audio.samples import ArrayBlocks
from tetrasim.audio.spectra import BIN_HZ, RATE, log_mel_distance
from tetrasim.channel import Channel
from tetrasim.errors import AudioError, naming
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.seeds import Seeds
from tetrasim.reports.figures import plot, spectrogram
from tetrasim.reports.page import Section
from tetrasim.settings.names import package_of
from tetrasim.stages.base import Context, Stage
from tetrasim.storage.files import AnyPath

if TYPE_CHECKING:
    from tetrasim.calibration.result import Calibration
    from tetrasim.calibration.verdict import Condition

_SHOWN_SECONDS = 20
_CURVE_UNITS = {"points": "Hz", "curve": "dB"}
_TONE_HZ = 310  # in every radio's band, and no harmonic of mains hum


def _listen(
    title: str, x: np.ndarray, rate: int, text: str = "", *, gaps: Any = (), half: bool = False
) -> Section:
    x = x[: _SHOWN_SECONDS * rate].clip(-1, 1)
    figure, axes = plot("seconds", "kHz", size=(5, 1.7) if half else (10.4, 2.1))
    spectrogram(axes, x, rate)
    for start, end in gaps:
        if start < _SHOWN_SECONDS:
            axes.axvspan(start, end, ymin=0.92, color="cyan", linewidth=0)
    axes.set(xlim=(0, len(x) / rate), ylim=(0, min(rate / 2000, 8)))
    axes.grid(False)
    if rate < RATE:  # browsers do not play every rate
        x, rate = resample(x, rate, RATE), RATE
    return Section(title, text, figures=[figure], audio=(x, rate), half=half)


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _fact(name: str, value: Any, stage: Stage) -> str:
    """A drawn gain of a curve is named by its place on the curve, and not by its number."""
    point = re.fullmatch(r"(points|curve)\.(\d+)\.1", name)
    if point and not package_of(type(stage)):
        place, unit = getattr(stage, point[1])[int(point[2])][0], _CURVE_UNITS[point[1]]
        return f"{value:+.1f} dB at {place:g} {unit}"
    return f"{name} = {_shown(value)}"


def _words(values: Mapping[str, Any], name: str, stage: Stage) -> list[str]:
    """What was drawn for a stage or happened in it."""
    own = {
        key.removeprefix(f"{name}."): v for key, v in values.items() if key.startswith(f"{name}.")
    }
    return [_fact(key, value, stage) for key, value in own.items() if key != "applied"]


def _comparisons(clean: np.ndarray, versions: Mapping[str, np.ndarray]) -> Iterator[Section]:
    response, response_axes = plot("Hz", "gain, dB")
    levels, level_axes = plot("clean frame, dB", "received frame, dB")
    for name, x in versions.items():
        response_axes.plot(BIN_HZ[2:-4], speech_response(clean, x)[2:-4], label=name)
        level_axes.plot(*level_curve(clean, x), ".", markersize=3, alpha=0.4, label=name)
    response_axes.legend()
    yield Section(
        "Frequency response", "Measured on the speech itself.", figures=[response], half=True
    )
    text = "Flat at the left is noise; flat at the right is compression."
    yield Section("Level out against level in", text, figures=[levels], half=True)


def _harmonics(channel: Channel, seeds: Seeds, speech_db: float) -> Section:
    figure, axes = plot("harmonic", "dB relative to the tone", size=(10.4, 2.8))
    for place, step_db in enumerate((-10, 0, 10)):
        level_db = round(min(max(speech_db, -70) + step_db, -4))
        tone = amplitude(level_db + 3) * np.sin(2 * np.pi * _TONE_HZ * np.arange(2 * RATE) / RATE)
        result = channel.run(ArrayBlocks(tone, RATE), seeds)
        found = harmonic_levels(resample(result.audio, result.rate, RATE), _TONE_HZ, RATE).clip(-90)
        orders = np.arange(2, len(found) + 2)
        axes.bar(orders + (place - 1) / 4, found + 90, 0.25, -90, label=f"tone at {level_db} dB")
    axes.set(xticks=orders, ylim=(-90, 0))
    axes.legend(ncols=3)
    text = f"A tone of {_TONE_HZ} Hz through the whole channel; its noise and codec show here too."
    return Section("Harmonic levels", text, figures=[figure])


def inspection(
    clean_path: AnyPath, received_path: AnyPath | None, channel: Channel, seeds: Seeds
) -> list[Section]:
    """A file after each stage of a channel, beside what a real radio made of it if that is given."""
    clean = read_audio(clean_path, RATE)[0][: MOST_SENT_SECONDS * RATE].copy()
    if len(clean) < RATE // 10:
        raise AudioError(f"{clean_path}: too short to inspect; the least is 0.1 s")
    steps: list[tuple[np.ndarray, Context, Stage]] = []
    with open_audio(clean_path) as stream:

        def observe(x: np.ndarray, context: Context, stage: Stage) -> None:
            steps.append((x[: _SHOWN_SECONDS * context.rate].copy(), context, stage))

        result = channel.run(stream, seeds, observe)
        shown_rate = min(stream.rate, 2 * RATE)

    versions = {"simulated": fit_length(resample(result.audio, result.rate, RATE), len(clean))}
    ran = tuple(f"{context.name}." for _, context, _ in steps)
    choices = {name: value for name, value in result.drawn.items() if not name.startswith(ran)}
    rows = [[name, _shown(value)] for name, value in choices.items()]
    rows += [["clipped samples", str(result.events["clipped_samples"])]]
    ends = [
        _listen("Before", *read_audio(clean_path, shown_rate), half=True),
        _listen("After", result.audio, result.rate, gaps=result.lost, half=True),
    ]
    stages = []
    for x, context, stage in steps:
        notes = [f"{context.rate} Hz", *_words(result.drawn | result.events, context.name, stage)]
        gaps = context.losses.gaps() if context.losses else ()
        notes += ["lost frames are marked at the top"] if len(gaps) else []
        title, text = f"After {context.name}", "; ".join(notes)
        stages.append(_listen(title, x, context.rate, text, gaps=gaps, half=True))
    if received_path is not None:
        received = read_audio(received_path, RATE)[0][: MOST_RECEIVED_SECONDS * RATE]
        with naming(f"{clean_path} and {received_path}"):
            alignment = align(clean, received)
        versions["real"] = alignment.apply(received, len(clean))
        both = alignment.covered(len(received), len(clean))
        distance = log_mel_distance(versions["real"][both], versions["simulated"][both])
        rows += [
            ["real recording", alignment.describe()],
            ["log-mel distance to it", f"{distance:.2f} dB"],
        ]
        ends.append(_listen("Real, aligned", versions["real"], RATE, half=True))
    text = f"Players and spectrograms have the first {_SHOWN_SECONDS} s, and the comparisons "
    text += f"at most the first {MOST_SENT_SECONDS} s."
    summary = Section("Summary", text if len(clean) > _SHOWN_SECONDS * RATE else "", rows=rows)
    harmonics = _harmonics(channel, seeds, active_level_db(clean, RATE))
    return [*ends, summary, *_comparisons(clean, versions), harmonics, *stages]


def _conditions(conditions: Sequence["Condition"]) -> Iterator[Section]:
    if not conditions:
        return
    figure, axes = plot(
        "log-mel distance from the radio, dB", "", size=(10.4, 1.1 + 0.5 * len(conditions))
    )
    places = np.arange(len(conditions))
    bars = {"plain": "codec alone", "fitted": "fitted channel", "repeat": "between two runs"}
    for offset, (name, label) in enumerate(bars.items()):
        lengths = [getattr(condition, name) for condition in conditions]
        axes.barh(places + (offset - 1) / 4, lengths, 0.25, label=label)
    axes.set_yticks(places, [f"{c.name}, {c.seconds:.0f} s" for c in conditions])
    axes.invert_yaxis()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    text = "Measured on audio that was left out of the fit."
    yield Section("The conditions that the recordings cover", text, figures=[figure])


def calibration_report(result: "Calibration") -> list[Section]:
    """The real radio and the fitted channel, side by side."""
    clean, real, simulated = (result.examples[name] for name in ("clean", "real", "simulated"))
    verdict = result.verdict
    rows = [
        [name, text] for name, text in result.findings.items() if name not in ("Verdict", "Next")
    ]
    sections = [
        Section(f"Verdict: {verdict.grade}", f"{verdict.reason} {verdict.advice}"),
        *_conditions(verdict.conditions),
        Section("Summary", result.description + ".", rows=rows),
        _listen("Clean", clean, RATE),
        _listen("Real", real, RATE, half=True),
        _listen("Simulated", simulated, RATE, half=True),
    ]
    if result.paired:
        sections += _comparisons(clean, {"simulated": simulated, "real": real})
    spectra = [speech_spectrum(x) for x in (simulated, real)]
    for index, title in enumerate(("Spectrum of loud speech", "Spectrum of the pauses")):
        figure, axes = plot("Hz", "dB")
        for name, spectrum in zip(("simulated", "real"), spectra, strict=True):
            axes.plot(BIN_HZ, spectrum[index], label=name)
        axes.legend()
        sections.append(Section(title, figures=[figure], half=True))
    if measured := result.measurements:
        response, response_axes = plot("Hz", "gain, dB")
        harmonics, harmonic_axes = plot("harmonic", "dB relative to the tone")
        for level, gains, levels in zip(
            measured.levels_db, measured.response_db, measured.harmonics_db, strict=True
        ):
            response_axes.plot(
                measured.hz, np.where(gains > -100, gains, np.nan), label=f"sweep at {level} dB"
            )
            harmonic_axes.plot(
                np.arange(2, len(levels) + 2), np.where(levels > -100, levels, np.nan), "o-"
            )
        response_axes.legend()
        harmonic_axes.set_xticks(range(2, 22, 2))
        sections.append(Section("Response to the sweeps", figures=[response], half=True))
        sections.append(Section("Harmonics of the sweeps", figures=[harmonics], half=True))
    return sections
