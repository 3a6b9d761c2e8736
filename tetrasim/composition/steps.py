"""The checked form of a channel's tree, from which the stages of each utterance are drawn."""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tetrasim.composition.tree import INCLUDE, ONE_OF, Place
from tetrasim.errors import (
    ChannelError,
    NotInstalledError,
    StageError,
    TetrasimError,
    describe,
    naming,
)
from tetrasim.numerics.seeds import Seeds
from tetrasim.settings.drawn import Fraction, drawer, extremes
from tetrasim.settings.names import choose, package_of
from tetrasim.settings.tables import convert
from tetrasim.stages import find_stage
from tetrasim.stages.base import Context, Stage

_OFF_CENTRE = 0.382
_UTTERANCE, _SPEAKER, RADIO = "utterance", "speaker", "radio"  # the values of `per`


class Step(Protocol):
    """A stage, or a choice among lists of steps."""

    def draw(self, seeds: Seeds, drawn: dict[str, Any]) -> list["Drawn"]:
        """The stages for one utterance. What was drawn is added to `drawn`."""

    def rates_after(self, rates: set[int]) -> set[int]:
        """The rates that audio can have after it."""

    def specs(self) -> list["StageSpec"]:
        """Every stage that it may run."""

    def identity(self) -> list[Any]:
        """All that decides what it does."""

    @property
    def follows_speaker(self) -> bool: ...


class Drawn(NamedTuple):
    """A stage with all its values."""

    spec: "StageSpec"
    stage: Stage

    def context(self, rate: int, seeds: Seeds, has_speech: bool = True) -> Context:
        """For audio that arrives at `rate`."""
        spec, working_rate = self.spec, self.stage.working_rate(rate)
        return Context(
            spec.name, working_rate, seeds, per_speaker=spec.follows_speaker, has_speech=has_speech
        )

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        """The stage's output, checked, so that a fault is put down to the stage that made it."""
        try:
            y = self.stage.apply(x, context)
        except TetrasimError as error:
            raise type(error)(f"stage {self.spec.name}: {error}") from error.__cause__
        except Exception as error:
            if not self.spec.is_foreign or isinstance(error, MemoryError):
                raise
            raise StageError(f"stage {self.spec.name}: {_foreign_fault(error)}") from error
        if problem := _wrong_with(y, len(x), self.spec.is_foreign):
            raise StageError(f"stage {self.spec.name}: returned {problem}")
        return np.require(y, requirements=["C", "W", "E"]) if self.spec.is_foreign else y


def _foreign_fault(error: Exception) -> str:
    return f"{type(error).__name__}: {describe(error)}"


def _wrong_with(y: object, length: int, is_foreign: bool) -> str:
    if not isinstance(y, np.ndarray):
        return f"{type(y).__name__}, not a NumPy array"
    if y.dtype != np.float32:
        return f"{y.dtype}, not float32"
    if y.shape != (length,):
        found = f"{len(y)} samples" if y.ndim == 1 else f"the shape {y.shape}"
        return f"{found} for {length} samples"
    if is_foreign and not np.isfinite(y).all():  # ours are tested for it, and spared the time
        return "NaN or infinite samples"
    return ""


def _probability(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ChannelError(f"probability: must be from 0 to 1, not {value!r}")
    return value


def _is_applied(name: str, probability: float, seeds: Seeds, drawn: dict[str, Any]) -> bool:
    applied = drawn[f"{name}.applied"] = seeds.fraction(name + "?") < probability
    return applied


class StageSpec:
    """A stage's table, whose values may still have to be drawn.

    `name` is what `--set` and the manifest call the stage, and selects its random numbers.
    """

    def __init__(self, place: Place, per: str) -> None:
        self.name = place.name
        self._folder = place.node.folder
        self._fields = {name: value for name, value in place.node.fields.items() if name != "per"}
        self._drawer = functools.cache(functools.partial(drawer, self._fields, path=self.name))
        self.type, self._kind = find_stage(place.node.table["type"])
        self.is_foreign = bool(package_of(self._kind))
        with self._loading():
            built = [self._build(fields) for fields in extremes(self._fields)]
            self.extremes = [stage for stage, _ in built]
            self._variants = {type(stage) for stage in self.extremes}
            for stage in self.extremes:
                stage.prepare()
            if len(built) > 1:
                # Some fields, such as a bit rate, take both ends of a range and little between.
                self._drawn(lambda _: _OFF_CENTRE, {})[0].prepare()
        self.is_equipment = self.extremes[0].is_equipment
        self._per = per if per != RADIO or self.is_equipment else _UTTERANCE
        self.follows_speaker = self._per != _UTTERANCE
        self._optional = any(probability < 1 for _, probability in built)
        self._fixed = built[0] if len(built) == 1 else None

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except NotInstalledError:
            raise
        except (TetrasimError, OSError) as error:
            raise ChannelError(describe(error)) from error.__cause__
        except Exception as error:
            if not self.is_foreign:
                raise
            kind = NotInstalledError if isinstance(error, ImportError) else StageError
            raise kind(_foreign_fault(error)) from error

    def _build(
        self, fields: dict[str, Any], variant: type[Stage] | None = None
    ) -> tuple[Stage, float]:
        probability = _probability(fields.pop("probability", 1))
        if not variant:
            variant = self._kind.variant(fields)
            self.is_foreign |= bool(variant.packages())
        return convert(fields, variant, self._folder), probability

    def _drawn(self, fraction: Fraction, values: dict[str, Any]) -> tuple[Stage, float]:
        variant, *others = self._variants
        if not others:
            return self._build(self._drawer(variant)(fraction, values), variant)
        # The fields' types depend on a drawn value, such as the codec's name.
        variant = self._kind.variant(self._drawer(self._kind)(fraction, {}))
        return self._build(self._drawer(variant)(fraction, values))

    def draw(self, seeds: Seeds, drawn: dict[str, Any]) -> list[Drawn]:
        own = seeds.of_speaker() if self.follows_speaker else seeds

        def of_radio(path: str) -> float:
            return (seeds if path.startswith(f"{self.name}.link") else own).fraction(path)

        values: dict[str, Any] = {}
        fraction = of_radio if self._per == RADIO else own.fraction
        stage, probability = self._fixed or self._drawn(fraction, values)
        if self._optional and not _is_applied(self.name, probability, own, drawn):
            return []
        drawn.update(values)
        return [Drawn(self, stage)]

    def rates_after(self, rates: set[int]) -> set[int]:
        after = {stage.working_rate(rate) for stage in self.extremes for rate in rates}
        return after | rates if self._optional else after

    def specs(self) -> list["StageSpec"]:
        return [self]

    def files(self) -> set[Path]:
        return {path for stage in self.extremes for path in stage.files()}

    def identity(self) -> list[Any]:
        outside = {stage.fingerprint() + "".join(stage.packages()) for stage in self.extremes}
        fields = self._fields | {"per": self._per} if self.follows_speaker else self._fields
        return [self.name, self.type, self._kind.algorithm, fields, sorted(outside)]


class Branch(NamedTuple):
    label: str | None  # None where there is no choice to report
    weight: float
    steps: list[Step]


class Choice:
    """A one-of, or an include with a probability, which has just one branch."""

    def __init__(self, place: Place, per: str, branches: list[Branch]) -> None:
        self._name = place.name
        self._probability = _probability(place.node.table.get("probability", 1))
        self._branches = [branch for branch in branches if branch.weight]
        if not self._branches:
            raise ChannelError("weight: at least one option needs more than 0")
        self._edges = list(itertools.accumulate(branch.weight for branch in self._branches))
        is_radio = per == RADIO and any(spec.is_equipment for spec in self.specs())
        self._per_speaker = per == _SPEAKER or is_radio

    def _steps(self) -> list[Step]:
        return [step for branch in self._branches for step in branch.steps]

    @property
    def follows_speaker(self) -> bool:
        return self._per_speaker or any(step.follows_speaker for step in self._steps())

    def draw(self, seeds: Seeds, drawn: dict[str, Any]) -> list[Drawn]:
        own = seeds.of_speaker() if self._per_speaker else seeds
        if self._probability < 1 and not _is_applied(self._name, self._probability, own, drawn):
            return []
        position = own.fraction(self._name) * self._edges[-1]
        branch = self._branches[bisect.bisect(self._edges, position, hi=len(self._edges) - 1)]
        if branch.label is not None:
            drawn[self._name] = branch.label
        return draw_all(branch.steps, seeds, drawn)

    def rates_after(self, rates: set[int]) -> set[int]:
        after = {rate for branch in self._branches for rate in rates_after(branch.steps, rates)}
        return after | rates if self._probability < 1 else after

    def specs(self) -> list[StageSpec]:
        return [spec for step in self._steps() for spec in step.specs()]

    def identity(self) -> list[Any]:
        branches = [[b.label, b.weight, [s.identity() for s in b.steps]] for b in self._branches]
        return [self._name, ONE_OF, self._probability, self._per_speaker, branches]


def draw_all(steps: Sequence[Step], seeds: Seeds, drawn: dict[str, Any]) -> list[Drawn]:
    """The stages that one utterance goes through."""
    return [stage for step in steps for stage in step.draw(seeds, drawn)]


def rates_after(steps: Sequence[Step], rates: set[int]) -> set[int]:
    """The rates that audio can have after some steps."""
    for step in steps:
        rates = step.rates_after(rates)
    return rates


def build(places: Sequence[Place], outer: str = _UTTERANCE) -> list[Step]:
    """Check a tree. What lies in an include or a one-of follows its `per`, unless it has its own."""
    steps: list[Step] = []
    for place in places:
        node, about = place.node, f"stage {place.name or place.node.handle}"
        with naming(about, ChannelError):
            per = choose(
                node.table.get("per", outer), (_UTTERANCE, _SPEAKER, RADIO), "value of per"
            )
            if node.kind not in (INCLUDE, ONE_OF):
                steps.append(StageSpec(place, per))
                continue
        is_choice = node.kind == ONE_OF
        branches = _options(place, per) if is_choice else [Branch(None, 1, _inside(place, per))]
        if node.kind == INCLUDE and "probability" not in node.table:
            steps += branches[0].steps
            continue
        with naming(about):
            steps.append(Choice(place, per, branches))
    return steps


def _inside(place: Place, per: str) -> list[Step]:
    node = place.node
    with naming(node.table["channel"]) if node.file else nullcontext():
        return build(place.inner, per)


def _options(place: Place, per: str) -> list[Branch]:
    """An option without a label is called after its channel, or else by its number."""
    branches, taken = [], Counter[str]()
    for number, option in enumerate(place.inner, 1):
        node = option.node
        label = node.handle if node.label or node.file else str(number)
        taken[label] += 1
        label += f"#{taken[label]}" if taken[label] > 1 else ""
        with naming(f"option {label}"):
            steps = _inside(option, per)
        branches.append(Branch(label, float(node.table.get("weight", 1)), steps))
    return branches
