"""The interface of every stage."""

import functools
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.samples import MAX_RATE, MIN_RATE
from tetrasim.numerics.arrays import runs
from tetrasim.numerics.seeds import Seeds
from tetrasim.settings.tables import Settings
from tetrasim.storage.files import digest_files, printable

Rate = Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)]
Hertz = Annotated[float, Meta(ge=0, le=1e6)]
Level = Annotated[float, Meta(ge=-150, le=20)]  # dB of full scale
Gain = Annotated[float, Meta(ge=-150, le=100)]  # dB
Curve = Annotated[tuple[tuple[Hertz, Annotated[float, Meta(le=200)]], ...], Meta(min_length=1)]


class Context:
    """What a stage is told about one utterance, and where it says what happened."""

    def __init__(self, name: str, rate: int, seeds: Seeds) -> None:
        self.name = name
        self.rate = rate
        self._seeds = seeds
        self.events: dict[str, Any] = {}
        self.clipped_samples = 0
        self._losses: tuple[np.ndarray, int, int] | None = None

    @functools.cached_property
    def rng(self) -> "np.random.Generator":
        """This stage's own random numbers for this utterance."""
        return self._seeds.generator(self.name)

    def note_losses(self, lost: np.ndarray, frame_samples: int, delay: int = 0) -> None:
        """Report which frames were lost."""
        self.events |= {"frames": len(lost), "lost_frames": int(np.count_nonzero(lost))}
        self._losses = lost, frame_samples, delay

    def gaps(self) -> np.ndarray:
        """The start and end of each run of lost frames, in seconds."""
        lost, frame_samples, delay = self._losses or (np.zeros(0, bool), 0, 0)
        return (runs(lost) * frame_samples - delay).clip(0) / self.rate

    def pick(self, files: list[Path]) -> Path:
        """One of the files at random, which is noted if there was a choice."""
        if len(files) == 1:
            return files[0]
        path = files[self.rng.integers(len(files))]
        self.events["file"] = printable(path.name)
        return path


class Stage(Settings, frozen=True, kw_only=True):
    """One step of a channel. Its fields, with every value already drawn, are its whole state."""

    # Raise this with any change that alters the output, so that no corpus mixes old and new.
    algorithm: ClassVar[int] = 1

    def working_rate(self, rate: int) -> int:
        """The rate at which the stage wants audio that arrives at `rate`. The channel resamples."""
        return rate

    def prepare(self) -> None:
        """Find the files and libraries that the stage needs, to fail before any audio is read."""
        self.files()

    def files(self) -> list[Path]:
        """The files that the stage reads."""
        return []

    def fingerprint(self) -> str:
        """Changes whenever something besides the fields would change the output."""
        return digest_files(self.files())

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        """As many float32 samples as `x` has (at least one), in time with it. It may change `x`."""
        raise NotImplementedError
