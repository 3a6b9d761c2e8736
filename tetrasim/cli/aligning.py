"""The command that finds the times of words."""

import sys
from pathlib import Path

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress, report_account, say
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.storage.files import write_bytes
from tetrasim.wording import count


@click.command()
@click.argument("model")
@click.argument("source", type=options.SOURCE)
@click.option("-o", "--output", required=True, metavar="WORDS.ctm")
@options.device
@options.reading
@options.jobs
@overwrite
def align(
    model: str, source: Path, output: str, device: str | None, reading: Reading, jobs: int | None
) -> None:
    """Find when each word of a corpus's transcripts is said.

    MODEL is ours, a CTC model's folder, or ctc:NAME on Hugging Face.
    """
    from tetrasim.asr.aligning import open_aligner
    from tetrasim.asr.jobs import CorpusRun
    from tetrasim.asr.transcripts.word_times import ctm_lines
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files
    from tetrasim.errors import TranscriptError

    listing = open_listing(source, reading)
    claim(output, [model], corpus_files(listing))
    if not listing.account().with_text:
        raise TranscriptError(f"{source}: has no transcripts to align")
    with progress("utterances") as move:
        run = CorpusRun(open_aligner(model, device), listing, jobs, move)
        results = dict(run)
    words = {name: found for name, found in results.items() if not isinstance(found, str)}
    for name in (name for name in results if name not in words):
        say(f"error: {name}: {results[name]}")
    write_bytes(output, "".join(ctm_lines(listing, words)).encode(errors="replace"))
    report_account(listing)
    say(f"Aligned {count(len(words), 'utterance')}")
    if failed := run.failed + len(results) - len(words):
        say(f"{count(failed, 'utterance')} failed")
        sys.exit(1)
