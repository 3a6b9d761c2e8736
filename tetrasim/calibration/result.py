"""A fitted channel, and writing it as a channel file with its recordings and weights beside it."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from tetrasim.audio.samples import peak
from tetrasim.audio.spectra import RATE
from tetrasim.audio.writing import float_wav, write_audio
from tetrasim.calibration.chain import Chain
from tetrasim.calibration.parts import Table, Values
from tetrasim.calibration.verdict import Verdict
from tetrasim.channel import Channel, load_channel
from tetrasim.composition.files import FORMAT_VERSION
from tetrasim.errors import CalibrationError
from tetrasim.stages.fitted_gain import save_layers
from tetrasim.storage.files import AnyPath, write_bytes

# The end of the name of the file that holds a field's data, or the surroundings.
_BESIDE = {"file": "noise.wav", "impulse_response": "response.wav", "weights": "gain.npz"}
_SURROUNDINGS = "surroundings.toml"
_POINTS_A_LINE = 6


@dataclass
class Calibration:
    """The stage tables of a fitted channel, and what the fit found."""

    stages: list[Table]
    description: str
    verdict: Verdict
    """Its ``grade`` is ``good``, ``rough`` or ``failed``; it also has a ``reason`` and ``advice``."""
    findings: dict[str, Any] = field(default_factory=dict)
    """The verdict and the figures behind it, under readable names."""
    examples: dict[str, np.ndarray] = field(default_factory=dict)
    """8 kHz audio to compare: ``clean``, ``real`` and ``simulated``."""
    paired: bool = True
    """Whether ``real`` is the same speech as the other two."""
    measurements: Any = None
    """The paper's measurements, if the probe was sent."""
    surroundings: list[Table] = field(default_factory=list)
    """The noise around the talkers in logs, as stages to put before the radio."""

    def through(self, x: np.ndarray) -> np.ndarray:
        """8 kHz audio through the channel, exactly as its file would have it."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "channel.toml"), force=True)
            return load_channel(path)(x, RATE)

    def save(self, path: AnyPath, *, force: bool = False) -> None:
        """Write the channel file, and its data beside it. A failed fit is an error without `force`."""
        if self.verdict.grade == "failed" and not force:
            raise CalibrationError(f"the fit failed. {self.verdict.reason} {self.verdict.advice}")
        if self.surroundings:
            about = f"The surroundings in the logs that {Path(path).name} was fitted to"
            _write_channel(surroundings_file(path), about, self.surroundings, {})
        _write_channel(path, self.description, self.stages, self.findings)


def _beside(path: AnyPath, ending: str) -> Path:
    return Path(path).with_name(f"{Path(path).stem}-{ending}")


def surroundings_file(channel_path: AnyPath) -> Path:
    return _beside(channel_path, _SURROUNDINGS)


def files_beside(channel_path: AnyPath) -> list[Path]:
    """All that saving may write besides the channel file."""
    around = surroundings_file(channel_path)
    own = [_beside(channel_path, ending) for ending in _BESIDE.values()]
    return [*own, around, _beside(around, _BESIDE["file"])]


def _write_data(name: str, data: Any, path: Path) -> None:
    if name == "file":
        write_audio(path, data * (0.5 / peak(data)), RATE)
    elif name == "impulse_response":
        write_bytes(path, float_wav(data, RATE))
    else:
        save_layers(path, data)


def _toml_value(value: Any) -> Any:
    """With numbers to three decimals, tables inline and long curves on several lines."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: _toml_value(inner) for name, inner in value.items()})
        return table
    if isinstance(value, list | tuple):
        items, array = [_toml_value(inner) for inner in value], tomlkit.array()
        if len(items) <= _POINTS_A_LINE:
            return items
        for first in range(0, len(items), _POINTS_A_LINE):
            array.add_line(*items[first : first + _POINTS_A_LINE])
        array.add_line(indent="")
        return array
    return round(float(value), 3) + 0.0 if isinstance(value, float | np.floating) else value


def _write_channel(
    path: AnyPath, description: str, stages: list[Table], findings: dict[str, Any]
) -> None:
    document = tomlkit.document()
    document.update(version=FORMAT_VERSION, description=description)
    document.add(tomlkit.nl())
    for name, value in findings.items():
        document.add(tomlkit.comment(f"{name}: {value}"))
    tables = tomlkit.aot()
    for stage in stages:
        fields = {"type": stage["type"]} | stage
        for name in _BESIDE.keys() & stage.keys():
            _write_data(name, stage[name], file := _beside(path, _BESIDE[name]))
            fields[name] = file.name
        tables.append({name: _toml_value(value) for name, value in fields.items()})
    document["stage"] = tables
    write_bytes(path, tomlkit.dumps(document).encode(errors="replace"))


def codec_table(name: str) -> Table | None:
    """The stage for ``--codec``, checked."""
    if name.lower() == "none":
        return None
    Channel([table := {"type": "codec", "name": name.lower()}])
    return table


def channel_tables(chain: Chain, values: Values, range_db: tuple[float, float]) -> list[Table]:
    """The channel that the chain is with these values, for speech brought into a range of levels."""
    return [{"type": "level", "range_db": range_db, "rate": RATE}, *chain.tables(values)]
