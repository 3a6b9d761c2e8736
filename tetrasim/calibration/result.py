"""A fitted channel, and writing it as a channel file with its noise recording beside it."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.audio.levels import level_db
from tetrasim.audio.samples import peak
from tetrasim.audio.spectra import RATE
from tetrasim.audio.writing import float_wav, write_audio
from tetrasim.calibration.chain import Chain
from tetrasim.calibration.model import AFTER_CODEC, BEFORE_CODEC, NOISE, OUTPUT, Table, Values
from tetrasim.channel import load_channel
from tetrasim.composition.files import FORMAT_VERSION
from tetrasim.storage.files import AnyPath, write_bytes


@dataclass
class Calibration:
    """Stage tables, the recording that their noise stage plays, and what the fit found."""

    stages: list[Table]
    noise: np.ndarray
    description: str
    findings: dict[str, Any] = field(default_factory=dict)
    """Figures under readable names, such as the distances left on audio that was not fitted."""
    examples: dict[str, np.ndarray] = field(default_factory=dict)
    """8 kHz audio to compare: ``clean``, ``real`` and ``simulated``."""
    paired: bool = True
    """Whether ``real`` is the same speech as the other two."""
    measurements: Any = None
    """The paper's measurements, if the probe was sent."""

    def through(self, x: np.ndarray) -> np.ndarray:
        """8 kHz audio through the channel, exactly as its file would have it."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "channel.toml"))
            return load_channel(path)(x, RATE)

    def save(self, path: AnyPath) -> None:
        """Write the channel file, and the noise under the name that `noise_file` gives."""
        lines = [f"version = {FORMAT_VERSION}", f"description = {to_toml(self.description)}", ""]
        lines += [
            f"# {name}: {value}" for name, value in self.findings.items() if name.isprintable()
        ]
        for table in self.stages:
            if table.get("label") == NOISE:
                write_audio(noise_file(path), self.noise * (0.5 / peak(self.noise)), RATE)
                table = table | {"file": noise_file(path).name}
            if "impulse_response" in table:
                write_bytes(response_file(path), float_wav(table["impulse_response"], RATE))
                table = table | {"impulse_response": response_file(path).name}
            fields = {"type": table["type"]} | table
            lines += [
                "",
                "[[stage]]",
                *(f"{name} = {to_toml(value)}" for name, value in fields.items()),
            ]
        write_bytes(path, "\n".join([*lines, ""]).encode())


def noise_file(channel_path: AnyPath) -> Path:
    """Where a channel file's noise recording goes."""
    return Path(channel_path).with_name(f"{Path(channel_path).stem}-noise.wav")


def response_file(channel_path: AnyPath) -> Path:
    """Where its impulse response goes, if it has one."""
    return Path(channel_path).with_name(f"{Path(channel_path).stem}-response.wav")


def to_toml(value: Any) -> str:
    """A value as TOML, with numbers to two decimals."""
    if isinstance(value, dict):
        fields = ", ".join(f"{name} = {to_toml(inner)}" for name, inner in value.items())
        return f"{{ {fields} }}"
    if isinstance(value, list | tuple):
        items = [to_toml(inner) for inner in value]
        if len(items) <= 6:
            return f"[{', '.join(items)}]"
        rows = ("    " + ", ".join(items[i : i + 6]) + ",\n" for i in range(0, len(items), 6))
        return f"[\n{''.join(rows)}]"
    return json.dumps(
        round(value, 2) + 0.0 if isinstance(value, float) else value, ensure_ascii=False
    )


def codec_table(name: str) -> Table | None:
    """The stage for ``--codec``."""
    return None if name.lower() == "none" else {"type": "codec", "name": name.lower()}


def noise_table(noise: np.ndarray) -> list[Table]:
    """The stage that plays a recording at its own level, if there is a recording."""
    level = level_db(noise)
    return [{"type": "noise", "label": NOISE, "level_db": level}] if level > -150 else []


def fitted(
    chain: Chain, values: Values, range_db: tuple[float, float], description: str
) -> Calibration:
    """The channel that the chain is with these values."""

    def tables(*parts: str) -> list[Table]:
        return [chain.model.table(part, values) for part in parts if part in values]

    coding = []
    if chain.codec:
        gain_db = chain.codec_gain_db(chain.through(BEFORE_CODEC, values, chain.source, 1))
        coding = [{"type": "level", "label": "into-codec", "gain_db": gain_db}, chain.codec]
        coding += [{"type": "level", "label": "out-of-codec", "gain_db": -gain_db}]
    noise = chain.through((NOISE,), values, chain.noise, 0)
    stages: list[Table] = [{"type": "level", "range_db": range_db, "rate": RATE}]
    stages += [*tables(*BEFORE_CODEC), *coding, *tables(*AFTER_CODEC, OUTPUT), *noise_table(noise)]
    return Calibration(stages, noise, description)
