"""A stage as a channel file gives it: a table whose values may still have to be drawn."""

import re
from pathlib import Path
from typing import Any

from tetrasim.errors import ChannelError, NotInstalledError, TetrasimError, describe
from tetrasim.numerics.seeds import Seeds
from tetrasim.settings.drawn import draw, extremes
from tetrasim.settings.names import choose, load_object, plain
from tetrasim.settings.tables import convert
from tetrasim.stages import STAGES
from tetrasim.stages.base import Stage

_OFF_CENTRE = 0.382


class StageSpec:
    """A checked table, from which a `Stage` is drawn for each utterance.

    `name` is what `--set` and the manifest call the stage, and selects its random numbers.
    """

    def __init__(self, table: dict[str, Any], name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self._fields = {k: v for k, v in table.items() if k not in ("type", "label")}
        try:
            self._kind = load_object(STAGES[choose(table["type"], STAGES, "type")])
            built = [self._build(fields) for fields in extremes(self._fields)]
            for stage, _ in built:
                stage.prepare()
            if len(built) > 1:
                self._try_inside_of_ranges()
        except (TetrasimError, OSError) as error:
            kind = NotInstalledError if isinstance(error, NotInstalledError) else ChannelError
            raise kind(f"stage {name}: {describe(error)}") from None
        self.extremes = [stage for stage, _ in built]
        self.optional = any(probability < 1 for _, probability in built)
        self._fixed = built[0] if len(built) == 1 else None

    def _try_inside_of_ranges(self) -> None:
        """Some fields, such as a bit rate, take both ends of a range and little between them."""
        fields = draw(self._fields, self._kind, lambda _: _OFF_CENTRE, {})
        self._build(fields)[0].prepare()

    def _build(self, fields: dict[str, Any]) -> tuple[Stage, float]:
        probability = fields.pop("probability", 1)
        if type(probability) not in (int, float) or not 0 <= probability <= 1:
            raise ChannelError(f"probability: must be from 0 to 1, not {probability!r}")
        return convert(fields, self._kind, self._folder), probability

    def draw(self, seeds: Seeds, drawn: dict[str, Any]) -> Stage | None:
        """The stage for one utterance, or None if it is left out. Adds its values to `drawn`."""
        values: dict[str, Any] = {}
        stage, probability = self._fixed or self._build(
            draw(self._fields, self._kind, seeds.fraction, values, self.name)
        )
        if self.optional:
            applied = drawn[f"{self.name}.applied"] = seeds.fraction(self.name + "?") < probability
            if not applied:
                return None
        drawn.update(values)
        return stage

    def identity(self) -> list[Any]:
        """All that decides what the stage does."""
        outside = sorted({stage.fingerprint() for stage in self.extremes})
        return [self.name, self._kind.__name__, self._kind.algorithm, self._fields, outside]


def stage_names(tables: list[Any]) -> list[str]:
    """Each stage's label or else its type, numbered from the second of a kind: noise, noise#2."""
    names: list[str] = []
    for number, table in enumerate(tables, 1):
        if not isinstance(table, dict) or not isinstance(table.get("type"), str):
            raise ChannelError(f"stage {number}: needs a type, one of {', '.join(STAGES)}")
        name = table.get("label", plain(table["type"]))
        if "label" in table and not (isinstance(name, str) and re.fullmatch(r"[\w -]+", name)):
            raise ChannelError(f"stage {number}: label: use letters, digits and -, not {name!r}")
        earlier = sum(other.partition("#")[0] == name for other in names)
        if earlier and "label" in table:
            raise ChannelError(f"stage {number}: label: another stage is already called {name}")
        names.append(f"{name}#{earlier + 1}" if earlier else str(name))
    return names
