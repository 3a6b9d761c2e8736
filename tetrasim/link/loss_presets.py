"""Published loss conditions."""

from tetrasim.errors import SettingError
from tetrasim.link.loss_models import MODELS, LossModel, from_probabilities, from_rate
from tetrasim.settings.names import choose

# Milner and James's fits to three GSM error patterns and a WLAN trace, in the order of `MODELS`.
# Their two-state and Gilbert figures for EP1-3 contradict the rates that they measured, so those
# are solved from the measured rates. The rest are as printed.
_FITS = {
    "EP1": {
        "two-state": (0.99975, 0.1597),
        "gilbert": (0.99975, 0.1597, 1),
        "three-state": (0.99968, 0.1538, 0, 0.8462),
    },
    "EP2": {
        "two-state": (0.97881, 0.3377),
        "gilbert": (0.97799, 0.3651, 0.9250),
        "three-state": (0.9798, 0.3372, 0.3333, 0.6304),
    },
    "EP3": {
        "two-state": (0.82314, 0.6310),
        "gilbert": (0.82623, 0.6644, 0.9497),
        "three-state": (0.8507, 0.6305, 0.2000, 0.2982),
    },
    "WLAN": {
        "two-state": (0.9042, 0.4060),
        "gilbert": (0.8957, 0.5607, 0.7241),
        "three-state": (0.9363, 0.4072, 0.5652, 0.3631),
    },
}
# Gómez, Peinado, Sánchez and Rubio's five conditions: rate, burst and short gap.
_CONDITIONS = {
    f"condition-{number}": (number / 10, 2 * number, short_gap)
    for number, short_gap in enumerate((4, 4, 3, 3, 2), 1)
}
GRID_RATES, GRID_BURSTS = (0.1, 0.2, 0.3, 0.4, 0.5), (1, 4, 8, 12, 20)
_GRID = {f"grid-{rate}-{burst}": (rate, burst) for rate in GRID_RATES for burst in GRID_BURSTS}
PRESETS = (*_FITS, *_CONDITIONS, *_GRID)


def from_preset(preset: str, model: str | None = None) -> LossModel:
    """A preset: by default as a three-state chain, but the grid as a two-state one."""
    preset = choose(preset, PRESETS, "preset")
    if preset in _GRID:
        return from_rate(model or "two-state", *_GRID[preset])
    model = choose(model or "three-state", MODELS, "model")
    if preset in _CONDITIONS:
        rate, burst, short_gap = _CONDITIONS[preset]
        return from_rate(model, rate, burst, short_gap=short_gap)
    if model not in _FITS[preset]:
        raise SettingError(f"model: {preset} exists as {', '.join(_FITS[preset])}")
    return from_probabilities(model, **dict(zip(MODELS[model], _FITS[preset][model], strict=True)))
