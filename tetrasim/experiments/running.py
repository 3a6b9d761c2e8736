"""Running a recipe: fit channels, train, decode and score. Each step is kept, so a run resumes."""

import collections
import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.asr.pipeline import FeatureSource
from tetrasim.asr.scoring import Score, pooled, score
from tetrasim.asr.words import words_of
from tetrasim.corpus.listing import Listing
from tetrasim.dsr.scheme import DsrScheme
from tetrasim.errors import naming
from tetrasim.experiments.material import NO_SPEECH, Material, Part, key_of
from tetrasim.experiments.recipe import SAME, UNTRAINED, Cell, Recipe, Table, read_recipe
from tetrasim.experiments.repeats import Repeated
from tetrasim.experiments.trainers import Decoding, Training, trainer_for
from tetrasim.link.links import parse_pattern
from tetrasim.storage.files import AnyPath, digest_files, write_bytes
from tetrasim.workers.pools import core_count, in_order

ALL_TESTS = "all together"


class Outcome(NamedTuple):
    """A table's score for each cell, and the words a minute that were heard where nobody spoke."""

    table: Table
    scores: dict[Cell, Score]
    invented: dict[Cell, float]


class Results(NamedTuple):
    recipe: Recipe
    tables: list[Outcome]
    listings: list[Listing]


class _Phase(NamedTuple):
    do: Callable[[Any], object]
    tasks: Sequence[Any]
    has_threads: bool


class _Runner:
    def __init__(self, material: Material) -> None:
        self.material, self.recipe = material, material.recipe
        names = {name for table in self.recipe.table for name in table.recognisers}
        self._trainers = {name: trainer_for(name, material) for name in names}

    def decodings(self, table: Table, cell: Cell) -> list[Decoding]:
        """One for each training seed."""
        losses = parse_pattern(table.conditions[cell.condition], self.material.data)
        scheme = DsrScheme(cell.scheme) if cell.scheme else None
        FeatureSource(cell.frontend, scheme=scheme)  # refuses a pair that does not go together
        train = cell.train.replace(SAME, cell.test)
        if not self.recipe.is_trained(cell.recogniser):
            train = UNTRAINED
        trained_on = self.material.source_of(train, "train")
        part, test = self.material.source_of(cell.test, "test")
        jobs = []
        for number in range(1 if train == UNTRAINED else table.seeds):
            seed = self.recipe.seed + number
            training = Training(cell.recogniser, *trained_on, cell.frontend, bool(scheme), seed)
            jobs.append(Decoding(training, test, part, cell.compensation, cell.scheme, losses))
        return jobs

    def without_speech(self, jobs: list[Decoding]) -> list[Decoding]:
        """The same on the logs' empty transmissions, or on the recipe's audio without speech."""
        return [
            job._replace(part=job.part._replace(name=NO_SPEECH))
            for job in jobs
            if job.part.name == "test" and (job.part.radio or self.recipe.data.no_speech)
        ]

    def _model_path(self, training: Training) -> Path:
        material = self.material
        channel = training.channel != UNTRAINED and material.channel_key(training.channel)
        speech = self.recipe.data.train and material.speech_key(training.part)
        identity = self._trainers[training.recogniser].identity()
        settings = training.frontend, training.for_packets, training.seed
        return material.cache / f"model-{key_of(channel, speech, identity, settings)}"

    def _hypotheses_file(self, job: Decoding) -> Path:
        material, losses = self.material, job.losses
        tested = material.channel_key(job.test), material.speech_key(job.part)
        pattern = digest_files([losses.trace]) if losses and losses.trace else losses
        lost = losses and (pattern, self.recipe.loss_patterns)
        model = self._model_path(job.training).name
        key = key_of(model, *tested, job.compensation, job.scheme, lost)
        return material.cache / f"hypotheses-{key}.json"

    def _train(self, training: Training) -> None:
        self._trainers[training.recogniser].train(training, self._model_path(training))

    def _decode(self, job: Decoding) -> None:
        runs = self._trainers[job.training.recogniser].decode(job, self._model_path(job.training))
        write_bytes(self._hypotheses_file(job), json.dumps(runs).encode())

    def phases(self, wanted: Iterable[Decoding]) -> list[_Phase]:
        """What is not in the cache yet."""
        files = {self._hypotheses_file(job): job for job in wanted}
        jobs = [job for file, job in files.items() if not file.exists()]
        jobs.sort(
            key=lambda job: (str(job.part), job.test, job.training.frontend)
        )  # to share features
        paths = {self._model_path(job.training): job.training for job in jobs}
        trainings = [t for p, t in paths.items() if not self._trainers[t.recogniser].is_ready(t, p)]
        parts = list(dict.fromkeys([*(t.part for t in trainings), *(job.part for job in jobs)]))
        channels = [*(t.channel for t in trainings), *(job.test for job in jobs)]
        channels += [part.radio for part in parts if part.radio]

        def has_threads(training: Training) -> bool:
            return self._trainers[training.recogniser].has_threads

        fits = list(filter(self.material.needs_fit, dict.fromkeys(channels)))
        # The speech is made ready here, so that the workers need not each do it.
        phases = [_Phase(self.material.fit, fits, True), _Phase(self.material.speech, parts, True)]
        for threaded in (False, True):  # workers are forked before PyTorch starts its threads
            own_trainings = [t for t in trainings if has_threads(t) == threaded]
            own_jobs = [job for job in jobs if has_threads(job.training) == threaded]
            phases.append(_Phase(self._train, own_trainings, threaded))
            phases.append(_Phase(self._decode, own_jobs, threaded))
        return phases

    def _hypotheses(self, job: Decoding) -> list[dict[str, str]]:
        return json.loads(self._hypotheses_file(job).read_bytes())

    def score(self, part: Part, heard: dict[str, str]) -> Score:
        utterances, recipe = self.material.speech(part), self.recipe
        said, speakers = {u.id: u.text for u in utterances}, {u.id: u.speaker for u in utterances}
        return score(said, heard, speakers, unit=recipe.unit, normalise=recipe.normalise)

    def _score_of(self, jobs: list[Decoding], capped: bool) -> Score:
        by_seed = []
        for job in jobs:
            scores = [self.score(job.part, heard) for heard in self._hypotheses(job)]
            by_seed.append(pooled([s.capped() for s in scores] if capped else scores))
        return Repeated.of(by_seed, self._model_path(jobs[0].training).name)

    def _invented(self, jobs: list[Decoding]) -> float:
        runs = [heard for job in jobs for heard in self._hypotheses(job)]
        words = sum(len(words_of(text)) for heard in runs for text in heard.values())
        seconds = sum(u.duration or 0 for u in self.material.speech(jobs[0].part))
        return 60 * words / len(runs) / seconds if seconds else 0

    def outcome(self, table: Table, plan: dict[Cell, list[Decoding]]) -> Outcome:
        scores = {cell: self._score_of(jobs, table.capped) for cell, jobs in plan.items()}
        silent = {cell: self.without_speech(jobs) for cell, jobs in plan.items()}
        invented = {cell: self._invented(jobs) for cell, jobs in silent.items() if jobs}
        across = collections.defaultdict(list)
        for cell in plan:
            if table.pooled and cell.test not in self.recipe.data.recorded:
                across[cell._replace(test=ALL_TESTS)].append(cell)
        for together, cells in across.items():
            scores[together] = Repeated.of([scores[cell] for cell in cells])
            if all(cell in invented for cell in cells):
                invented[together] = sum(invented[cell] for cell in cells) / len(cells)
        return Outcome(table, scores, invented)


def _run(
    material: Material, name: AnyPath, workers: int, progress: Callable[[int, int], None]
) -> list[Outcome]:
    tables = material.recipe.table
    with naming(name):  # all that is wrong shows here, before any work
        runner = _Runner(material)
        plans = [{cell: runner.decodings(t, cell) for cell in t.cells()} for t in tables]
        jobs = [job for plan in plans for own in plan.values() for job in own]
        phases = runner.phases([*jobs, *runner.without_speech(jobs)])
    for part in {job.part.name for job in jobs}:
        with naming(f"{name}: data.{part}"):  # texts that cannot be scored show here too
            runner.score(Part(part), {})

    done, total = 0, sum(len(phase.tasks) for phase in phases)
    for do, tasks, has_threads in phases:
        for _ in in_order(do, tasks, 1 if has_threads else workers):
            progress(done := done + 1, total)
    return [runner.outcome(table, plan) for table, plan in zip(tables, plans, strict=True)]


def run_experiment(
    recipe_path: AnyPath,
    data: AnyPath,
    output: AnyPath,
    *,
    jobs: int | None = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Results:
    """Run a recipe on the corpora in `data`. What it keeps goes into ``output/cache``."""
    recipe, folder = read_recipe(Path(recipe_path)), Path(recipe_path).absolute().parent
    (cache := Path(output, "cache").absolute()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        material = Material(recipe, folder, Path(data), cache, Path(scratch))
        outcomes = _run(material, recipe_path, jobs or core_count(), progress)
    return Results(recipe, outcomes, list(material.listings.values()))
