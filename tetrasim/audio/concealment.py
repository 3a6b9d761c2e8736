"""Filling gaps in a waveform, for codecs whose decoders cannot."""

import numpy as np

_PERIODS_SECONDS = 0.005, 0.015
_MATCH_SECONDS = 0.020
_HOLD_SECONDS, _SILENT_SECONDS = 0.010, 0.060
_JOIN_SECONDS = 0.004


def conceal(x: np.ndarray, gaps: np.ndarray, rate: int) -> None:
    """Fill each (start, end) of `gaps`, in place and from the audio before it alone.

    The rule follows ITU-T G.711 Appendix I in outline: the last pitch period is repeated, at full
    level for 10 ms and then fading to silence at 60 ms, and is blended into what follows the gap.
    """
    shortest, longest = (round(seconds * rate) for seconds in _PERIODS_SECONDS)
    match, join = round(_MATCH_SECONDS * rate), round(_JOIN_SECONDS * rate)
    times = np.arange(round(_SILENT_SECONDS * rate)) / rate
    fade = np.interp(times, [_HOLD_SECONDS, _SILENT_SECONDS], [1, 0])
    blend = np.linspace(0, 1, join + 2)[1:-1]
    for start, end in gaps.tolist():
        past = np.zeros(match + longest)
        past[len(past) - min(start, len(past)) :] = x[max(0, start - len(past)) : start]
        earlier = past[: len(past) - shortest]
        energy = np.convolve(earlier * earlier, np.ones(match), "valid")
        period = longest - (np.correlate(earlier, past[-match:]) / np.sqrt(energy + 1e-12)).argmax()

        cycle = past[-period:].copy()  # its end is blended into what came before its start
        cycle[-join:] += blend * (past[-period - join : -period] - cycle[-join:])
        filling = np.zeros(end - start + join)
        heard = min(len(filling), len(fade))
        filling[:heard] = np.resize(cycle, heard) * fade[:heard]
        after = x[end : end + join]
        overlap = filling[end - start :][: len(after)]
        overlap += blend[: len(after)] * (after - overlap)
        x[start : end + join] = filling[: len(x) - start]
