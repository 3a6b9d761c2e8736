"""The `fitted-gain` stage: what calibration learned of a radio that no other stage could do."""

from pathlib import Path

import numpy as np

from tetrasim.audio.bands import BANDS, FRAME_MS, Frames, power_db
from tetrasim.numerics.networks import WIDTH, perceive
from tetrasim.numerics.running import running_mean, running_minimum, share_of
from tetrasim.stages.base import Context, Stage
from tetrasim.storage.archives import open_archive, save_archive
from tetrasim.storage.files import AnyPath, cached_until_changed

KIND, FORMAT_VERSION = "fitted gain", 1
RATE = 8000
# A perceptron that all bands share. The rows of a layer are its inputs and then its bias.
_MEANS_MS = (30, 200, 1500)
INPUTS = 2 * (len(_MEANS_MS) + 3) + 2
SHAPES = {"hidden": (INPUTS + 1, WIDTH), "output": (WIDTH + 1,)}
MOST_DB = 15
Layers = dict[str, np.ndarray]

_FLOOR_FRAMES = 1000 // FRAME_MS
_USUAL_DB, _UNIT_DB = -45, 12


def _course(levels: np.ndarray) -> list[np.ndarray]:
    """A level, and how it lies against the next frame's, its means and its recent minimum."""
    means = [running_mean(levels, share_of(FRAME_MS, ms)) for ms in _MEANS_MS]
    others = [
        np.vstack([levels[1:], levels[-1:]]),
        *means,
        running_minimum(means[0], _FLOOR_FRAMES),
    ]
    return [0.5 * (levels - _USUAL_DB), *(levels - other for other in others)]


def gain_inputs(power: np.ndarray) -> np.ndarray:
    """An array (frames, bands, `INPUTS`): the band, the whole signal, and the band's place."""
    levels = power_db(power)
    overall = power_db(power.mean(axis=1, keepdims=True))
    place = np.linspace(-_UNIT_DB, _UNIT_DB, BANDS)
    contrast = levels - levels.mean(axis=1, keepdims=True)
    inputs = np.empty((*power.shape, INPUTS), np.float32)
    for k, values in enumerate([*_course(levels), *_course(overall), place, contrast]):
        inputs[..., k] = values / _UNIT_DB
    return inputs


def gains_db(layers: Layers, inputs: np.ndarray) -> np.ndarray:
    """The gain for each band of each frame."""
    gains = np.empty(inputs.shape[:2], np.float32)
    perceive(inputs.reshape(-1, INPUTS), layers["hidden"], layers["output"], gains.ravel())
    return gains.clip(-MOST_DB, MOST_DB)


def apply_layers(layers: Layers, x: np.ndarray) -> np.ndarray:
    """8 kHz audio with the gains that these weights give it."""
    frames = Frames(x, RATE)
    nepers = gains_db(layers, gain_inputs(frames.power)) * np.float32(np.log(10) / 20)
    return frames.weighted(np.exp(nepers))


def save_layers(path: AnyPath, layers: Layers) -> None:
    save_archive(path, KIND, FORMAT_VERSION, {}, layers)


@cached_until_changed
def _read_layers(path: Path) -> Layers:
    with open_archive(path, KIND, FORMAT_VERSION) as (_, arrays):
        layers = {name: np.ascontiguousarray(arrays[name], np.float32) for name in SHAPES}
        for name, layer in layers.items():
            if layer.shape != SHAPES[name] or not np.isfinite(layer).all():
                raise ValueError(name)
        return layers


class FittedGain(Stage, frozen=True, kw_only=True):
    """Change each band's level by the `weights` that `tetrasim calibrate` wrote, at 8 kHz."""

    weights: Path

    def working_rate(self, rate: int) -> int:
        return RATE

    def files(self) -> list[Path]:
        return [self.weights]

    def prepare(self) -> None:
        _read_layers(self.weights)

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        return apply_layers(_read_layers(self.weights), x)
