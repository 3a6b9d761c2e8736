"""The interface of every stage."""

import functools
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Meta

from tetrasim.audio.samples import MAX_RATE, MIN_RATE
from tetrasim.numerics.arrays import runs
from tetrasim.numerics.seeds import Seeds
from tetrasim.settings.names import package_of
from tetrasim.settings.tables import Settings
from tetrasim.storage.files import digest_files, printable

Rate = Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)]
Hertz = Annotated[float, Meta(ge=0, le=1e6)]
Level = Annotated[float, Meta(ge=-150, le=20)]  # dB of full scale
Gain = Annotated[float, Meta(ge=-150, le=100)]  # dB
Milliseconds = Annotated[float, Meta(ge=0, le=10_000)]
Share = Annotated[float, Meta(ge=0, le=1)]
Curve = Annotated[tuple[tuple[Hertz, Annotated[float, Meta(le=200)]], ...], Meta(min_length=1)]


class Losses(NamedTuple):
    """A flag for each frame, and where the frames lie."""

    lost: np.ndarray
    frame_samples: int
    delay: int
    rate: int

    def gaps(self) -> np.ndarray:
        """The start and end of each run of lost frames, in seconds."""
        return (runs(self.lost) * self.frame_samples - self.delay).clip(0) / self.rate


class Context:
    """What a stage is told about one utterance, and where it says what happened.

    Attributes:
        name: The stage's name in its channel.
        rate: The sample rate of the audio that the stage is given.
        has_speech: False in a pause between segments, whose sound is then no talker's level.
        events: Plain values to report, which appear under ``name.key`` in the result.
        clipped_samples: How many samples the stage had to clip.

    >>> class Click(Stage, frozen=True, kw_only=True):
    ...     def apply(self, x, context):
    ...         place = int(context.rng.integers(len(x)))
    ...         context.events["seconds"] = place / context.rate
    ...         x[place] = 0.5
    ...         return x
    """

    def __init__(
        self,
        name: str,
        rate: int,
        seeds: Seeds,
        *,
        per_speaker: bool = False,
        has_speech: bool = True,
    ) -> None:
        self.name: str = name
        self.rate: int = rate
        self.has_speech: bool = has_speech
        self.events: dict[str, Any] = {}
        self.clipped_samples: int = 0
        self._seeds = seeds
        self._setup_seeds = seeds.of_speaker() if per_speaker else seeds
        self.losses: Losses | None = None

    @functools.cached_property
    def rng(self) -> "np.random.Generator":
        """This stage's own random numbers for this utterance."""
        return self._seeds.generator(self.name)

    @functools.cached_property
    def setup_rng(self) -> "np.random.Generator":
        """For equipment and places. With ``per = "speaker"`` it follows the speaker; else it is `rng`."""
        shared = self._setup_seeds is not self._seeds
        return self._setup_seeds.generator(self.name) if shared else self.rng

    def note_losses(self, lost: np.ndarray, frame_samples: int, delay: int = 0) -> None:
        """Report a flag for each frame that was lost. The first starts `delay` samples early."""
        self.events |= {"frames": len(lost), "lost_frames": int(np.count_nonzero(lost))}
        self.losses = Losses(lost, frame_samples, delay, self.rate)

    def pick(self, files: list[Path]) -> Path:
        """One of the files at random, which is noted if there was a choice."""
        if len(files) == 1:
            return files[0]
        path = files[self.setup_rng.integers(len(files))]
        self.events["file"] = printable(path.name)
        return path


class Stage(Settings, frozen=True, kw_only=True):
    """One step of a channel. Its fields, with every value already drawn, are its whole state.

    A subclass declares its fields with their types, and defines `apply`.

    Attributes:
        algorithm: Raise it if the output changes beyond rounding, so that no corpus mixes old and new.

    >>> class Invert(Stage, frozen=True, kw_only=True):
    ...     def apply(self, x, context):
    ...         return -x
    """

    algorithm: ClassVar[int] = 1

    @classmethod
    def variant(cls, fields: dict[str, Any]) -> type["Stage"]:
        """The class for a table, where one of its values decides which other fields there are."""
        return cls

    @classmethod
    def packages(cls) -> list[str]:
        """The other packages whose code it runs, with their versions."""
        return list(filter(None, [package_of(cls)]))

    @property
    def is_equipment(self) -> bool:
        """Whether it is part of a radio, and so stays with its talker under ``per = "radio"``."""
        return True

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
