"""Recipe files. Each table is the product of its lists, and each combination is a cell."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from tetrasim.asr.adapt.plan import Plan
from tetrasim.errors import RecipeError, naming
from tetrasim.frontend import FRONTENDS
from tetrasim.frontend.compensation import METHODS
from tetrasim.settings.names import choose
from tetrasim.settings.tables import Settings, convert, read_toml
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
CLEAN = "clean"
UNTRAINED = "untrained"  # in place of a training channel: a pretrained model as it comes
OURS = "gmm"  # the name of our own recogniser
SAME = "*"  # in a training channel's name, the test channel's
Names = Annotated[list[str], Meta(min_length=1)]


class Data(Settings, frozen=True, kw_only=True):
    """Corpora and other files, relative to the data folder."""

    train: list[str] = field(default_factory=list)
    test: Names
    recorded: dict[str, str] = field(default_factory=dict)  # test sets that need no channel
    no_speech: list[str] = field(default_factory=list)  # audio in which no word may be heard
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


class Neural(Settings, frozen=True, kw_only=True):
    """A pretrained recogniser. With `adapt`, it is trained through each table's `train` channels."""

    model: str
    language: str | None = None
    adapt: Plan | None = None


class Cell(NamedTuple):
    """One word error rate. Without a `scheme`, no packets are involved."""

    train: str
    test: str
    frontend: str
    compensation: str
    condition: str
    scheme: str
    recogniser: str


class Table(Settings, frozen=True, kw_only=True):
    """One experiment."""

    title: str
    note: str = ""
    recognisers: list[str] = field(default_factory=list)  # by default the judge, or else ours
    seeds: Annotated[int, Meta(ge=1, le=100)] = 1  # how often each model is trained
    capped: bool = False  # no utterance counts more errors than it has words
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
        for test, recogniser, train, method, scheme, condition in itertools.product(
            self.test,
            self.recognisers or [OURS],
            self.train,
            self.methods,
            self.schemes,
            self.conditions,
        ):
            frontend, _, compensation = method.partition("+")
            frontend = choose(frontend, FRONTENDS, "front end")
            compensation = choose(compensation or "none", METHODS, "compensation")
            cells.append(Cell(train, test, frontend, compensation, condition, scheme, recogniser))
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
    """`judge` is a pretrained model for the tables that name no `recognisers`."""

    version: int
    title: str
    note: str = ""
    data: Data
    channels: dict[str, Radio] = field(default_factory=dict)
    recognisers: dict[str, Neural] = field(default_factory=dict)
    table: Annotated[list[Table], Meta(min_length=1)]
    judge: str | None = None
    language: str | None = None  # for Whisper
    normalise: Literal["basic", "whisper", "none"] = "basic"
    whole_words: bool = False  # as for `asr train`
    unit: Literal["word", "char"] | None = None
    rate: Annotated[int, Meta(ge=4000, le=48000)] | None = None  # to which all speech goes first
    loss_patterns: Annotated[int, Meta(ge=1, le=100)] = 1  # for each utterance and condition
    traffic_copies: Annotated[int, Meta(ge=1, le=100)] = 1  # of the training speech in logs
    seed: int = 0

    def __post_init__(self) -> None:
        if OURS in self.recognisers:
            raise RecipeError(f"recognisers: {OURS} is the name of our own")
        if self.judge:
            judge = Neural(model=self.judge, language=self.language)
            self._set("recognisers", {self.judge: judge} | self.recognisers)
        for table in self.table:
            table._set("recognisers", table.recognisers or [self.judge or OURS])
            for name in table.recognisers:
                with naming(table.title):
                    self._check(table, name)

    def is_trained(self, recogniser: str) -> bool:
        return recogniser == OURS or self.recognisers[recogniser].adapt is not None

    def _check(self, table: Table, recogniser: str) -> None:
        if recogniser not in (known := [OURS, *self.recognisers]):
            raise RecipeError(f"unknown recogniser {recogniser!r}; give one of {', '.join(known)}")
        if self.is_trained(recogniser) and not self.data.train:
            raise RecipeError("data.train: is needed unless there is a judge")
        if recogniser == OURS:
            if UNTRAINED in table.train:
                raise RecipeError(f"train: only a pretrained model can be {UNTRAINED}")
        elif (table.methods, table.schemes) != (["htk"], [""]) or not (
            self.is_trained(recogniser) or table.train in ([CLEAN], [UNTRAINED])
        ):
            raise RecipeError(
                "a judge is not trained and hears audio, so its tables have no methods or schemes, "
                "and no train unless it has `adapt`"
            )


def read_recipe(path: Path) -> Recipe:
    """Read and check a recipe."""
    document = read_toml(path, names=("channels", "recorded", "conditions", "recognisers"))
    check_version(path, document.get("version"), FORMAT_VERSION)
    with naming(path, RecipeError):
        return convert(document, Recipe, path.parent)
