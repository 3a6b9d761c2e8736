"""Recipe files. Each table is the product of its lists, and each combination is a cell."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from tetrasim.errors import RecipeError, naming
from tetrasim.frontend import FRONTENDS
from tetrasim.frontend.compensation import METHODS
from tetrasim.settings.names import choose
from tetrasim.settings.tables import Settings, convert, read_toml
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
CLEAN = "clean"
SAME = "*"  # in a training channel's name, the test channel's
Names = Annotated[list[str], Meta(min_length=1)]


class Data(Settings, frozen=True, kw_only=True):
    """Corpora and other files, relative to the data folder."""

    train: list[str] = field(default_factory=list)
    test: Names
    recorded: dict[str, str] = field(default_factory=dict)  # test sets that need no channel
    lexicon: str | None = None
    lm: str | None = None
    join_words: bool = False  # make strings of utterances that hold a single word
    most_tested: Annotated[int, Meta(ge=1)] | None = None


class Radio(Settings, frozen=True, kw_only=True):
    """Presets or channel files, one after the other. `codec` is what calibration is told."""

    channels: Names
    set: dict[str, Any] = field(default_factory=dict)  # overrides for the last of them
    codec: str = "tetra"
    # Recordings in the data folder, heard before the radio and before any channel fitted to it.
    noise: str | None = None
    snr_db: tuple[float, float] = (5, 20)


class Cell(NamedTuple):
    """One word error rate. Without a `scheme`, no packets are involved."""

    train: str
    test: str
    frontend: str
    compensation: str
    condition: str
    scheme: str


class Table(Settings, frozen=True, kw_only=True):
    """One experiment."""

    title: str
    note: str = ""
    train: Names = field(default_factory=lambda: [CLEAN])
    test: Names = field(default_factory=lambda: [CLEAN])
    methods: Names = field(default_factory=lambda: ["htk"])  # FRONTEND or FRONTEND+COMPENSATION
    conditions: dict[str, str] = field(default_factory=lambda: {"none": "none"})
    schemes: Names = field(default_factory=lambda: [""])
    paper: list[float | str] = field(default_factory=list)  # a WER for each cell, or ""
    compare: Literal["train", "test"] = "train"  # "test" compares across tests too
    pooled: bool = False  # add rows for all tests together
    gap: tuple[str, str] | None = None  # the training channels that close 0 % and 100 % of it
    ranking: list[str] = field(default_factory=list)  # schemes, expected from worst to best

    def cells(self) -> list[Cell]:
        cells = []
        for test, train, method, scheme, condition in itertools.product(
            self.test, self.train, self.methods, self.schemes, self.conditions
        ):
            frontend, _, compensation = method.partition("+")
            frontend = choose(frontend, FRONTENDS, "front end")
            compensation = choose(compensation or "none", METHODS, "compensation")
            cells.append(Cell(train, test, frontend, compensation, condition, scheme))
        return cells

    def __post_init__(self) -> None:
        if self.paper and len(self.paper) != len(self.cells()):
            raise RecipeError(f"paper: needs {len(self.cells())} figures, one for each cell")
        if not {*(self.gap or ())} <= {*self.train} or not {*self.ranking} <= {*self.schemes}:
            raise RecipeError("gap and ranking may name only the table's own channels and schemes")
        if not self.conditions or (
            "" in self.schemes and set(self.conditions.values()) != {"none"}
        ):
            raise RecipeError("conditions: give at least one, and schemes if packets are lost")
        self.cells()


class Recipe(Settings, frozen=True, kw_only=True):
    """`judge` is a pretrained model to use instead of training; `whole_words` is as for `asr train`."""

    version: int
    title: str
    note: str = ""
    data: Data
    channels: dict[str, Radio] = field(default_factory=dict)
    table: Annotated[list[Table], Meta(min_length=1)]
    judge: str | None = None
    language: str | None = None  # for Whisper
    normalise: Literal["basic", "whisper", "none"] = "basic"
    whole_words: bool = False
    unit: Literal["word", "char"] | None = None
    rate: Annotated[int, Meta(ge=4000, le=48000)] | None = None  # to which all speech goes first
    loss_patterns: Annotated[int, Meta(ge=1, le=100)] = 1  # for each utterance and condition
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.judge and not self.data.train:
            raise RecipeError("data.train: is needed unless there is a judge")
        for table in self.table if self.judge else ():
            if (table.train, table.methods, table.schemes) != ([CLEAN], ["htk"], [""]):
                raise RecipeError(
                    f"{table.title}: a judge is not trained and hears audio, so its tables have no "
                    "train, methods or schemes"
                )


def read_recipe(path: Path) -> Recipe:
    """Read and check a recipe."""
    document = read_toml(path, names=("channels", "recorded", "conditions"))
    check_version(path, document.get("version"), FORMAT_VERSION)
    with naming(path, RecipeError):
        return convert(document, Recipe, path.parent)
