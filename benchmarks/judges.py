"""Whisper as our judge, beside the pipeline of transformers."""

import functools
import time

from benchmarks.harness import row, table, utterances
from tetrasim.asr.whisper import Whisper
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Recording, Utterance

_NAME, _COUNT = "openai/whisper-tiny", 40
_SETTINGS = {"num_beams": 1, "language": "en", "task": "transcribe"}


def whisper() -> None:
    import transformers

    judge = Whisper(_NAME, language="en", device="cpu")
    pipeline = transformers.pipeline("automatic-speech-recognition", _NAME, device="cpu")
    table(f"{_COUNT} utterances", "seconds", "the pipeline's", "in batches of 8", "the same words")
    for name, source in (
        ("read speech", "read-speech/test-other.jsonl"),
        ("AN4", "an4/test.jsonl"),
    ):
        clips, nowhere = utterances(source, 16000)[:_COUNT], Recording("", "", Audio(""))
        speech = [(Utterance(f"{n}", nowhere), x, 16000) for n, x in enumerate(clips)]
        theirs = functools.partial(pipeline, clips, generate_kwargs=_SETTINGS)
        seconds, results = [], []
        for decode in (
            functools.partial(judge, speech),
            theirs,
            functools.partial(theirs, batch_size=8),
        ):
            start = time.perf_counter()
            results.append(decode())
            seconds.append(time.perf_counter() - start)
        pairs = zip(results[0], results[1], strict=True)
        same = sum(ours.split() == other["text"].split() for (_, ours), other in pairs)
        row(name, *seconds, f"{same} of {len(clips)}")
