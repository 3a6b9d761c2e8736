"""Training the `fitted-gain` stage on what the physical parts leave of a radio."""

import numpy as np

from tetrasim.audio.bands import BANDS, Frames
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.chain import Smooth, to_fit_bands
from tetrasim.calibration.fitting import Fitter, with_output
from tetrasim.calibration.model import LEARNED, OUTPUT
from tetrasim.stages.fitted_gain import INPUTS, SHAPES, Layers, gain_inputs

_STEPS, _BATCH = 1500, 1024
_RATE, _DECAY = 0.01, 0.03
_MOST_ERROR_DB = 10
_CHECKED_FRAMES, _CHECKED_ONE_IN = 60, 5
_WORTHWHILE = 0.02  # share of the misfit, on frames that the network has not seen


def train(inputs: np.ndarray, errors: np.ndarray, effects: np.ndarray) -> Layers:
    """By Adam, a network whose output times the `effects` comes close to the `errors`."""
    rng = np.random.default_rng(0)
    layers = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
    hidden, output = layers["hidden"], layers["output"]
    hidden[:-1] = rng.normal(0, (2 / INPUTS) ** 0.5, hidden[:-1].shape)
    moments = [(np.zeros_like(layer), np.zeros_like(layer)) for layer in (hidden, output)]
    for step in range(1, _STEPS + 1):
        rows = rng.integers(len(inputs), size=_BATCH)
        x, effect = inputs[rows], effects[rows]
        active = np.maximum(x @ hidden[:-1] + hidden[-1], 0)
        off = effect * (active @ output[:-1] + output[-1]) - errors[rows]
        at_output = effect * off.clip(-_MOST_ERROR_DB, _MOST_ERROR_DB) / _BATCH
        at_hidden = np.outer(at_output, output[:-1]) * (active > 0)
        slopes = (
            np.vstack([x.T @ at_hidden, at_hidden.sum(axis=0)]),
            np.append(at_output @ active, at_output.sum()),
        )
        rate = _RATE * min(1, 2 * (1 - step / _STEPS))
        for layer, slope, (mean, square) in zip((hidden, output), slopes, moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            layer -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) + _DECAY * layer)
    return layers


def learn_gain(fitter: Fitter, observed: np.ndarray) -> None:
    """Add the stage, if it brings the chain clearly closer to the `observed` spectra."""
    chain, values, frames = fitter.chain, fitter.values, np.asarray(fitter.target.frames)
    inputs = np.zeros((chain.source.frame_count, BANDS, INPUTS), np.float32)
    reaching = chain.exact(values, 1, until=LEARNED)
    for piece in chain.source.pieces:
        inputs[piece.frames] = gain_inputs(Frames(reaching[piece.span], RATE).power)

    def errors(layers: Layers | None) -> np.ndarray:
        tried = values | ({LEARNED: layers} if layers else {})
        return observed - (fitter.spectra(tried, 1) + fitter.spectra(tried, 2)) / 2

    # A gain has less effect in bands where the radio's own noise prevails.
    stand_in = Smooth(chain, frames)
    stand_in.move_to(values)
    louder = with_output(values, values[OUTPUT]["gains_db"] + 1)
    effects = stand_in.spectra(louder) - stand_in.spectra(values)

    back = to_fit_bands().T / to_fit_bands().sum(axis=1)
    before, checked = errors(None), frames // _CHECKED_FRAMES % _CHECKED_ONE_IN == 0
    if checked.all() or not checked.any():
        return
    wanted, effects = ((array[~checked] @ back).ravel() for array in (before, effects))
    layers = train(inputs[frames[~checked]].reshape(-1, INPUTS), wanted, effects)
    if (
        np.square(errors(layers)[checked]).sum()
        < (1 - _WORTHWHILE) * np.square(before[checked]).sum()
    ):
        fitter.values = values | {LEARNED: layers}
    fitter.advance()
