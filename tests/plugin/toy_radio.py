"""Stages and a codec as another package would write them."""

import os

import numpy as np

import tetrasim


class Dropouts(tetrasim.Stage, frozen=True, kw_only=True):
    share: float = 0.01

    def apply(self, x, context):
        x[context.rng.random(len(x)) < self.share] = 0
        context.events["process"] = os.getpid()
        return x


class Faulty(tetrasim.Stage, frozen=True, kw_only=True):
    fault: str

    def apply(self, x, context):
        if self.fault == "raises":
            raise KeyError("gain")
        frozen = x[::-1]
        frozen.flags.writeable = False
        results = {"short": x[:-1], "double": x.astype(float), "nan": x * np.nan, "rows": x[None]}
        return (results | {"view": frozen}).get(self.fault)


class Coarse(tetrasim.Codec):
    """Keeps the top `bits` of each sample."""

    frame_samples = frame_bytes = 80
    frame_bits = 8 * frame_bytes

    def __init__(self, name: str, bits: int = 8, cut: bool = False):
        super().__init__(name)
        self._mask, self._cut = 0xFF << (8 - bits) & 0xFF, cut

    def _encode(self, pcm):
        return ((pcm >> 8) & self._mask).astype(np.uint8).reshape(-1, self.frame_bytes)

    def _decode(self, frames, lost):
        pcm = np.where(lost[:, None], 0, frames.view(np.int8)).astype(np.int16).ravel() << 8
        return pcm[:-1] if self._cut else pcm
