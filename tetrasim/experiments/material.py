"""The speech of a recipe, and its channels: given ones, and those fitted to a stand-in radio."""

import functools
import hashlib
import itertools
import json
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tetrasim.asr.pipeline import by_speaker
from tetrasim.audio.levels import amplitude
from tetrasim.audio.resampling import resample
from tetrasim.audio.spectra import RATE
from tetrasim.channel import Channel, load_channel
from tetrasim.composition.files import PRESETS, preset_name
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.listing import Listing, Utterance
from tetrasim.corpus.loading import Spoken, distinct_utterances, load_utterances
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.shelf import load_one, shelve
from tetrasim.errors import RecipeError
from tetrasim.experiments.logs import heard_in_logs
from tetrasim.experiments.recipe import CLEAN, Radio, Recipe
from tetrasim.numerics.seeds import Seeds
from tetrasim.storage.files import digest_files
from tetrasim.storage.stores import url_of
from tetrasim.traffic.joining import laid_out, word_strings
from tetrasim.traffic.settings import DEFAULTS

# Ways of measuring a radio, as in ``paired:handheld``. The last three keep one stage of the paper's.
FITS = ("paired", "probed", "unpaired", "paper", "noise", "eq", "harmonics")
NO_SPEECH = "no_speech"
_TRAFFIC = "traffic:"  # before a channel's name
_PAIRED_SECONDS = 60
_EDGE_SECONDS, _PAUSE_DB = 0.2, -66  # around a string of words


def _strings(utterances: list[Utterance]) -> Iterator[Spoken]:
    """Join each speaker's single words in random order, with short pauses of faint noise."""
    yield from (load_one(u) for u in utterances if len(u.text.split()) != 1)
    singles = (load_one(u) for u in utterances if len(u.text.split()) == 1)
    for (speaker, rate), group in itertools.groupby(singles, lambda s: (s[0].speaker, s[2])):
        words, rng = list(group), Seeds(0, str(speaker)).generator("strings")
        for numbers, pauses in word_strings(len(words), rng):
            chosen = [words[number] for number in numbers]
            placed, end = [], 0
            for (_, clip, _), pause in zip(chosen, [_EDGE_SECONDS, *pauses], strict=True):
                placed.append((end + round(pause * rate), clip))
                end = placed[-1][0] + len(clip)
            x = laid_out(placed, end + round(_EDGE_SECONDS * rate))
            x += rng.standard_normal(len(x), np.float32) * amplitude(_PAUSE_DB)
            yield chosen[0][0]._replace(text=" ".join(w[0].text for w in chosen)), x, rate


class Part(NamedTuple):
    """``train``, ``test``, ``no_speech`` or a recorded set. With a `radio`, it is heard in logs."""

    name: str
    radio: str | None = None

    @property
    def spoken(self) -> str:
        """The part that its logs are made of. Transmissions without speech are in the test's."""
        return "train" if self.name == "train" else "test"


def key_of(*parts: object) -> str:
    """A name in the cache for what depends on just these."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


@functools.cache
def code_key() -> str:
    """Changes with the code that results depend on."""
    package = Path(__file__).parents[1]
    layers = (
        "audio",
        "stages",
        "numerics",
        "frontend",
        "calibration",
        "dsr",
        "asr",
        "experiments",
        "link",
        "corpus",
        "traffic",
    )
    return digest_files(
        sorted(path for layer in layers for path in (package / layer).rglob("*.py"))
    )


@dataclass(eq=False)
class Material:
    """`folder` is the recipe's, `data` the corpora's, and fitted channels are kept in `cache`.

    Audio is read when it is needed. What cannot be read alone is put into `scratch` first.
    """

    recipe: Recipe
    folder: Path
    data: Path
    cache: Path
    scratch: Path

    def __post_init__(self) -> None:
        self._speech: dict[Part, list[Utterance]] = {}
        self._channels: dict[str, Channel] = {}
        self._keys: dict[str, str] = {}
        self.listings: dict[str, Listing] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"listings": {}}  # a spawned worker needs none, and they do not pickle

    def _listings(self, name: str) -> list[Listing]:
        data = self.recipe.data
        parts = {"train": data.train, "test": data.test, NO_SPEECH: data.no_speech}
        sources = parts.get(name) or [data.recorded[name]]
        reading = Reading({"text": ""} if name == NO_SPEECH else {})
        for source in (source for source in sources if source not in self.listings):
            self.listings[source] = open_listing(url_of(source) or self.data / source, reading)
        return [self.listings[source] for source in sources]

    def _in_logs(self, part: Part) -> Iterator[Utterance]:
        assert part.radio
        spoken = part._replace(name=part.spoken)
        copies = self.recipe.traffic_copies if part.name == "train" else 1
        for number, listing in enumerate(self._listings(spoken.name)):
            yield from heard_in_logs(
                listing,
                self.cache / f"traffic-{self.speech_key(spoken)}" / str(number),
                self.channel(part.radio),
                seed=self.recipe.seed,
                copies=copies,
                silent=part.name == NO_SPEECH,
            )

    def _utterances(self, part: Part) -> list[Utterance]:
        if part.radio:
            utterances = list(self._in_logs(part))
        else:
            listed = (
                u for listing in self._listings(part.name) for u in distinct_utterances(listing)
            )
            utterances = by_speaker(u._replace(place=None) for u in listed)
        if len({u.id for u in utterances}) < len(utterances):
            raise RecipeError(f"data.{part.name}: its corpora have ids in common")
        most = self.recipe.data.most_tested if part.name != "train" and utterances else None
        return utterances[:: math.ceil(len(utterances) / most)] if most else utterances

    def speech(self, part: Part) -> list[Utterance]:
        """Speaker by speaker. `load_one` reads each."""
        if part not in self._speech:
            utterances = self._utterances(part)
            all_of_it = self.recipe.rate or part.name == NO_SPEECH  # resampled, or of known length
            wanted = [u for u in utterances if all_of_it or u.offset is not None]
            loaded = load_utterances(wanted, self.recipe.rate)
            shelved = {u.id: u for u in shelve(loaded, self.scratch)}
            utterances = [shelved.get(u.id, u) for u in utterances]
            if self.recipe.data.join_words and part.name != NO_SPEECH and not part.radio:
                utterances = shelve(_strings(utterances), self.scratch)
            self._speech[part] = utterances
        return self._speech[part]

    def speech_key(self, part: Part) -> str:
        if part.radio:
            source = Part(part.spoken)
            settings = self.recipe.traffic_copies, digest_files([DEFAULTS])
            return key_of(
                part.name, self.speech_key(source), self.channel_key(part.radio), settings
            )
        if part.name not in self._keys:
            utterances = self._utterances(part)
            digests = {audio: audio.digest() for audio in {u.recording.audio for u in utterances}}
            described = [
                (u.id, u.text, u.speaker, digests[u.recording.audio], u.offset, u.duration)
                for u in utterances
            ]
            self._keys[part.name] = key_of(
                code_key(), described, self.recipe.rate, self.recipe.data.join_words
            )
        return self._keys[part.name]

    def source_of(self, name: str, part: str) -> tuple[Part, str]:
        """What a name in a table's `train` or `test` stands for: speech, and a channel for it."""
        if name.startswith(_TRAFFIC):
            return Part(part, name.removeprefix(_TRAFFIC)), CLEAN
        if part == "test" and name in self.recipe.data.recorded:
            return Part(name), CLEAN
        return Part(part), name

    def _radio(self, name: str) -> Radio:
        if (
            name not in self.recipe.channels
            and not preset_name(name)
            and not name.endswith(".toml")
        ):
            known = ", ".join([CLEAN, *self.recipe.channels, *PRESETS])
            raise RecipeError(f"unknown channel {name!r}; give a file or one of {known}")
        return self.recipe.channels.get(name) or Radio(channels=[name])

    def split_fit(self, name: str) -> tuple[str, str]:
        """How a channel is fitted and to which radio, or nothing and the name."""
        kind, colon, radio = name.partition(":")
        return (kind, radio) if colon and kind in FITS else ("", name)

    def channel_key(self, name: str) -> str:
        kind, radio = self.split_fit(name)
        if not kind:
            return key_of(self.channel(name).fingerprint(), self.recipe.seed)
        return key_of(
            kind, self.channel_key(radio), self._radio(radio).codec, self.speech_key(Part("train"))
        )

    def fitted_file(self, name: str) -> Path:
        return self.cache / f"{self.split_fit(name)[0]}-{self.channel_key(name)}.toml"

    def channel(self, name: str) -> Channel:
        """What speech goes through. A fitted channel must have been made by `fit`."""
        if name not in self._channels:
            self._channels[name] = self._load(name)
        return self._channels[name]

    def _load(self, name: str) -> Channel:
        if name == CLEAN or name in self.recipe.data.recorded:
            return Channel([])
        kind, radio_name = self.split_fit(name)
        own = load_channel(self.fitted_file(name)) if kind else self._bare(name)
        if (radio := self._radio(radio_name)).noise is None:
            return own
        noise = {"type": "noise", "label": "surroundings", "file": str(self.data / radio.noise)}
        return load_channel([Channel([noise | {"snr_db": {"uniform": list(radio.snr_db)}}]), own])

    def _bare(self, name: str) -> Channel:
        """A radio without its surroundings."""
        radio = self._radio(name)
        *earlier, last = (preset_name(c) or self.folder / c for c in radio.channels)
        return load_channel([*earlier, load_channel(last, overrides=radio.set)])

    def through(self, name: str, utterance: Utterance, seed: int) -> Spoken:
        """An utterance after a channel."""
        _, x, rate = load_one(utterance)
        channel = self.channel(name)
        y = channel(x, rate, seed=seed, key=utterance.id, speaker=utterance.speaker)
        return utterance, y, channel.output_rate(rate)

    def heard(self, name: str, part: Part, seed: int) -> Iterator[Spoken]:
        """A part of the speech after a channel."""
        return (self.through(name, utterance, seed) for utterance in self.speech(part))

    def needs_fit(self, name: str) -> bool:
        return bool(self.split_fit(name)[0]) and not self.fitted_file(name).exists()

    def fit(self, name: str) -> None:
        """Measure a radio as a black box, with the probe or with training speech alone."""
        from tetrasim.calibration.job import fit_recordings
        from tetrasim.calibration.probe import make_probe
        from tetrasim.calibration.recordings import aligned_pair
        from tetrasim.calibration.unpaired import fit_unpaired

        kind, radio = self.split_fit(name)
        speech, codec = self.speech(Part("train")), self._radio(radio).codec
        order = np.random.default_rng(0).permutation(len(speech))

        def sent(numbers: np.ndarray) -> Iterator[np.ndarray]:
            return (resample(*load_one(speech[i])[1:], RATE) for i in numbers)

        channel = self.channel(radio) if kind == "unpaired" else self._bare(radio)

        def received(x: np.ndarray) -> np.ndarray:
            key = f"calibration {len(x)} {x.sum()}"
            return resample(
                channel(x, RATE, seed=self.recipe.seed, key=key), channel.output_rate(RATE), RATE
            )

        if kind in ("paired", "probed"):
            clips, samples = [make_probe()] * (kind == "probed"), 0
            for x in (x for x in sent(order) if len(x) >= 2 * RATE):
                if samples < _PAIRED_SECONDS * RATE:
                    clips.append(x)
                    samples += len(x)
            result = fit_recordings([aligned_pair(x, received(x)) for x in clips], codec)
        elif kind == "unpaired":  # the talkers of the traffic are not those of the clean corpus
            in_logs = order < len(order) // 2
            result = fit_unpaired(
                map(received, sent(order[in_logs][:150])), sent(order[~in_logs]), codec
            )
        else:
            pair = aligned_pair(make_probe(), received(make_probe()))
            result = fit_recordings([pair], codec if kind == "paper" else "none", paper=True)
            if kind != "paper":
                result.stages = [
                    {"type": "resample", "rate": RATE},
                    *(s for s in result.stages if s["type"] == kind),
                ]
        if result.verdict.grade == "failed":  # how a poor fit does is a result too
            logging.getLogger("tetrasim").warning(
                "The fit %s failed. %s", name, result.verdict.reason
            )
        result.save(self.fitted_file(name), force=True)
