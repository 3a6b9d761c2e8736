"""Whisper as our judge and as our pupil, beside transformers on its own."""

import functools
import sys
import time
from pathlib import Path

from benchmarks.harness import TETRASIM, data_folder, row, table, timed, utterances
from benchmarks.peers import installed
from tetrasim.asr.whisper import Whisper
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Recording, Utterance

_NAME, _COUNT = "openai/whisper-tiny", 40
_SETTINGS = {"num_beams": 1, "language": "en", "task": "transcribe"}
_STEPS = (5, 60)
# No audio, no channel and no checks: only the model's own work, on ready features.
_BARE_LOOP = """
import sys, torch, transformers
model = transformers.WhisperForConditionalGeneration.from_pretrained(sys.argv[1]).train()
optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
for _ in range(int(sys.argv[2])):
    with torch.autocast("cpu", enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        loss = model(torch.randn(1, 80, 3000), labels=torch.randint(1000, (1, 80))).loss
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
model.save_pretrained(sys.argv[3])
"""


def adapting(folder: Path, scale: float) -> None:
    """Fine-tuning on AN4 through tetra-field, with all cores."""
    if not data_folder() or not installed("transformers"):
        return
    threads = ["env", "-u", "OMP_NUM_THREADS"]
    source = data_folder() / "an4" / "train.jsonl"
    table("`asr adapt`, whisper-tiny", "seconds", "a bare PyTorch loop")
    for steps in (_STEPS[0], max(_STEPS[0] + 1, round(scale * _STEPS[1]))):
        command = [*TETRASIM, "asr", "adapt", f"whisper:{_NAME}", source, folder / str(steps)]
        options = ["-c", "tetra-field", "--steps", steps, "--language", "en", "--device", "cpu"]
        ours = timed(*threads, *command, *options)
        theirs = timed(*threads, sys.executable, "-c", _BARE_LOOP, _NAME, steps, folder / "bare")
        row(f"{steps} steps", ours, theirs)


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
