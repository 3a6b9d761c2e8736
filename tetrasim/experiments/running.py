"""Running a recipe: fit channels, train, decode and score. Each step is kept, so a run resumes."""

import collections
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.asr.jobs import Work
from tetrasim.asr.language_model import read_arpa, to_arpa, train_ngrams
from tetrasim.asr.lexicon import read_lexicon
from tetrasim.asr.pipeline import Features, FeatureSource, recognise, training_set
from tetrasim.asr.recogniser import load_recogniser
from tetrasim.asr.recognisers import judge_kind, open_judge
from tetrasim.asr.scoring import Score, pooled, score
from tetrasim.asr.training import train_recogniser
from tetrasim.corpus.listing import Listing
from tetrasim.dsr.quantisers import load_dsr_codebooks, train_dsr_codebooks
from tetrasim.dsr.scheme import DsrScheme
from tetrasim.errors import naming
from tetrasim.experiments.material import Material, key_of
from tetrasim.experiments.recipe import SAME, Cell, Recipe, Table, read_recipe
from tetrasim.link.links import Pattern, parse_pattern
from tetrasim.storage.files import AnyPath, digest_files, write_bytes
from tetrasim.workers.pools import core_count, in_order

ALL_TESTS = "all together"


class Results(NamedTuple):
    """A score for each cell of each table."""

    recipe: Recipe
    tables: list[tuple[Table, dict[Cell, Score]]]
    listings: list[Listing]


class _Decoding(NamedTuple):
    """A cell, with its training channel spelled out and its losses looked up."""

    model: tuple[str, str, bool]  # the channel, the front end, and whether DSR codebooks are needed
    test: str
    compensation: str
    scheme: str
    losses: Pattern | None


class _Runner:
    def __init__(self, material: Material) -> None:
        self.material, self.recipe = material, material.recipe
        data = self.recipe.data
        self._lexicon, self._lm = (
            name and material.data / name for name in (data.lexicon, data.lm)
        )
        judge = self.recipe.judge or ""
        self._kind, self._name = (judge and judge_kind(judge)) or ("ctc", judge)
        weights = sorted(filter(Path.is_file, Path(self._name).glob("*"))) if judge else []
        self._files_key = digest_files([*filter(None, (self._lexicon, self._lm)), *weights])
        self._features: tuple[Any, list[Features]] = None, []

    def decoding(self, table: Table, cell: Cell) -> _Decoding:
        losses = parse_pattern(table.conditions[cell.condition], self.material.data)
        FeatureSource(
            cell.frontend, scheme=DsrScheme(cell.scheme) if cell.scheme else None
        )  # checks
        model = cell.train.replace(SAME, cell.test), cell.frontend, bool(cell.scheme)
        return _Decoding(model, cell.test, cell.compensation, cell.scheme, losses)

    def model_file(self, model: tuple[str, str, bool]) -> Path:
        material = self.material
        trained_on = (
            material.channel_key(model[0]),
            self.recipe.data.train and material.speech_key("train"),
        )
        key = key_of(
            *trained_on,
            model[1:],
            self.recipe.whole_words,
            self.recipe.judge,
            self.recipe.language,
            self._files_key,
        )
        return material.cache / f"model-{key}.npz"

    def hypotheses_file(self, job: _Decoding) -> Path:
        material, losses = self.material, job.losses
        tested = material.channel_key(job.test), material.speech_key(material.part_of(job.test))
        lost = losses and (
            digest_files([losses.trace]) if losses.trace else losses,
            self.recipe.loss_patterns,
        )
        key = key_of(self.model_file(job.model).name, *tested, job.compensation, job.scheme, lost)
        return material.cache / f"hypotheses-{key}.json"

    def train(self, model: tuple[str, str, bool]) -> None:
        channel, frontend, for_packets = model
        pairs, _, rate = training_set(self.material.heard(channel, "train"), frontend)
        if for_packets:
            features = (
                FeatureSource(frontend, rate)(*s).values
                for s in self.material.heard(channel, "train")
            )
            train_dsr_codebooks(list(features)).save(self.model_file(model).with_suffix(".dsr"))
        train_recogniser(
            pairs,
            frontend,
            rate,
            lexicon=read_lexicon(self._lexicon) if self._lexicon else None,
            whole_words=self.recipe.whole_words,
            language_model=read_arpa(self._lm) if self._lm else None,
        ).save(self.model_file(model))

    @functools.cached_property
    def _judge(self) -> Work:
        lm = self._lm or None
        if not lm and self.recipe.data.train and self._kind == "ctc":
            lm = self.material.cache / "judge.arpa"
            write_bytes(
                lm,
                to_arpa(
                    train_ngrams(u.text.split() for u, *_ in self.material.speech("train"))
                ).encode(),
            )
        return open_judge(self._kind, self._name, lm=lm, language=self.recipe.language)

    def decode(self, job: _Decoding) -> None:
        speech = self.material.heard(job.test, self.material.part_of(job.test))
        runs: list[Iterable[tuple[str, str]]] = []
        if self.recipe.judge:
            runs.append(self._judge(speech))
        else:
            path = self.model_file(job.model)
            model = load_recogniser(path)
            plain = FeatureSource(model.frontend, model.rate)
            if self._features[0] != (job.test, plain):  # neighbouring jobs mostly share them
                self._features = (job.test, plain), [plain(*spoken) for spoken in speech]
            scheme = (
                DsrScheme(job.scheme, load_dsr_codebooks(path.with_suffix(".dsr")))
                if job.scheme
                else None
            )
            for pattern in range(self.recipe.loss_patterns if job.losses else 1):
                source = dataclasses.replace(
                    plain, scheme=scheme, losses=job.losses, seed=1000 * self.recipe.seed + pattern
                )
                runs.append(recognise(model, map(source.sent, self._features[1]), job.compensation))
        write_bytes(self.hypotheses_file(job), json.dumps(list(map(dict, runs))).encode())

    def score(self, job: _Decoding) -> Score:
        utterances = [u for u, *_ in self.material.speech(self.material.part_of(job.test))]
        said = {u.id: u.text for u in utterances}
        speakers = {u.id: u.speaker for u in utterances}
        return pooled(
            [
                score(said, heard, speakers, unit=self.recipe.unit, normalise=self.recipe.normalise)
                for heard in json.loads(self.hypotheses_file(job).read_bytes())
            ]
        )


def run_experiment(
    recipe_path: AnyPath,
    data: AnyPath,
    output: AnyPath,
    *,
    jobs: int | None = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Results:
    """Run a recipe on the corpora in `data`. What it keeps goes into ``output/cache``."""
    recipe = read_recipe(Path(recipe_path))
    path = Path(recipe_path).absolute()
    material = Material(recipe, path.parent, Path(data), Path(output, "cache").absolute())
    with naming(recipe_path):  # all that is wrong shows here, before any work
        runner = _Runner(material)
        plans = [
            {cell: runner.decoding(table, cell) for cell in table.cells()} for table in recipe.table
        ]
        wanted = {runner.hypotheses_file(job): job for plan in plans for job in plan.values()}
    decodings = sorted(
        (job for file, job in wanted.items() if not file.exists()),
        key=lambda j: (j.test, j.model[1]),
    )
    models = (
        []
        if recipe.judge
        else list({runner.model_file(job.model): job.model for job in decodings}.values())
    )
    models = [model for model in models if not runner.model_file(model).exists()]
    named = dict.fromkeys([*(model[0] for model in models), *(job.test for job in decodings)])
    fits = [
        name
        for name in named
        if material.split_fit(name)[0] and not material.fitted_file(name).exists()
    ]

    # The speech is read once, before the workers start.
    for part in {material.part_of(job.test) for job in decodings}:
        with naming(f"{recipe_path}: data.{part}"):  # texts that cannot be scored show here too
            score(
                {u.id: u.text for u, *_ in material.speech(part)},
                {},
                unit=recipe.unit,
                normalise=recipe.normalise,
            )
    if models:
        material.speech("train")
    workers, done = 1 if recipe.judge else jobs or core_count(), 0
    phases: list[tuple[Callable[[Any], None], Sequence[Any], int]] = [
        (material.fit, fits, 1),  # it has threads of its own
        (runner.train, models, workers),
        (runner.decode, decodings, workers),
    ]
    for function, tasks, count in phases:
        for _ in in_order(function, tasks, count):
            progress(done := done + 1, len(fits) + len(models) + len(decodings))

    tables = []
    for table, plan in zip(recipe.table, plans, strict=True):
        scores = {cell: runner.score(job) for cell, job in plan.items()}
        across = collections.defaultdict(list)
        for cell in scores if table.pooled else ():
            if cell.test not in recipe.data.recorded:
                across[cell._replace(test=ALL_TESTS)].append(scores[cell])
        tables.append((table, scores | {cell: pooled(each) for cell, each in across.items()}))
    return Results(recipe, tables, list(material.listings.values()))
