"""The whole of `asr adapt`: from a pretrained model, clean speech and a channel to a model folder."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tetrasim.asr.adapt.folder import ModelFolder
from tetrasim.asr.adapt.plan import Plan
from tetrasim.asr.adapt.speech import Speech, prepare_speech, seconds_of
from tetrasim.asr.adapt.trial import Trial
from tetrasim.asr.adapt.windows import EMPTY_ONE_IN, Windows
from tetrasim.asr.pretrained import need
from tetrasim.asr.recognisers import JUDGES, open_judge, weights_key
from tetrasim.channel import Channel
from tetrasim.corpus.listing import Utterance
from tetrasim.errors import CorpusError
from tetrasim.settings.names import load_object
from tetrasim.wording import count, first_of

_UNCLEAR = 0.1, 0.75  # between these shares of utterances with text, the user must choose
_CHECKED_SECONDS = 240  # of windows from the held-out speech


class Model(NamedTuple):
    """A pretrained model, and how it is to be run."""

    kind: str
    name: str
    language: str | None = None
    device: str | None = None


def _uses_transcripts(utterances: list[Utterance], wanted: bool | None) -> bool:
    with_text = sum(bool(utterance.text.strip()) for utterance in utterances)
    if wanted and not with_text:
        raise CorpusError("the speech has no transcripts")
    if wanted is None and _UNCLEAR[0] < with_text / len(utterances) < _UNCLEAR[1]:
        raise CorpusError(
            f"{with_text:,} of {count(len(utterances), 'utterance')} have text; give --transcripts "
            "to train on those, or --no-transcripts to train on all"
        )
    return with_text > len(utterances) / 2 if wanted is None else wanted


def _describe(speech: Speech, plan: Plan, say: Callable[[str], None]) -> None:
    for reason in speech.failures:
        logging.getLogger("tetrasim").error("%s", reason)
    for why, names in speech.left_out.items():
        logging.getLogger("tetrasim").warning("Left out (%s): %s", why, first_of(names))
    if speech.not_needed:
        say(f"{count(speech.not_needed, 'utterance')} not read: the steps cannot use more speech")
    trained, held = (seconds_of(part) / 60 for part in (speech.train, speech.held_out))
    say(
        f"Training {'with' if plan.transcripts else 'without'} transcripts on {trained:.1f} min, "
        f"and checking on {held:.1f} min of other {speech.held_out_by}"
    )


def adapt_model(
    model: Model,
    utterances: list[Utterance],
    path: Path,
    channel: Channel,
    plan: Plan,
    *,
    seed: int = 0,
    measure: bool = True,
    progress: Callable[[int, int], None] = lambda *_: None,
    say: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Train, or go on training, and return the results that the folder's record holds.

    With `measure`, they have the errors `before` and `after`.
    """
    folder = ModelFolder(path)
    plan = msgspec.structs.replace(
        plan, transcripts=_uses_transcripts(utterances, plan.transcripts)
    )
    need("accelerate")
    from tetrasim.asr.adapt.training import Check, Training

    judge = open_judge(model.kind, model.name, language=model.language, device=model.device)
    learner = load_object(JUDGES[model.kind].learner)(judge, plan)
    rate = learner.judge.rate

    def objection(text: str) -> str | None:
        return learner.objection(text) if text.strip() else "without a transcript"

    def checked(check: Check) -> None:
        training = "" if check.training is None else f", {check.training:.4f} in training"
        say(f"Step {check.step:,} of {plan.steps:,}: loss {check.held_out:.4f} held out{training}")

    with folder.held():
        speech = prepare_speech(
            utterances,
            folder.scratch,
            rate=rate,
            window=learner.window,
            enough_seconds=plan.steps * plan.batch * learner.window,
            objection=objection if plan.transcripts else None,
        )
        _describe(speech, plan, say)
        job = {"model": weights_key(model.name), "language": model.language, "seed": seed}
        job |= {"channel": channel.fingerprint(), "speech": speech.digest}
        folder.begin(job | msgspec.structs.asdict(plan))
        if folder.is_finished:
            return folder.record["results"]

        results: dict[str, Any] = {"failed": len(speech.failures)}
        if measure:
            trial = Trial(speech.held_out, channel, rate, seed, learner.normalise)
            results |= {"before": trial(judge), "against_transcripts": trial.has_transcripts}
        learner.begin(speech.train)
        windows, unseen = (
            Windows(part, channel, rate, learner.window, seed)
            for part in (speech.train, speech.held_out)
        )
        checks = EMPTY_ONE_IN * math.ceil(_CHECKED_SECONDS / learner.window / EMPTY_ONE_IN)
        checks = min(checks, max(2, len(speech.held_out)))
        training = Training(learner, windows, [unseen[n] for n in range(checks)], folder.state)
        training.run(progress, checked)
        results |= {"step": training.best.step, "checks": [c._asdict() for c in training.checks]}
        if measure:
            results["after"] = trial(judge)
        folder.finish(learner.save, results)
    return folder.record["results"]
