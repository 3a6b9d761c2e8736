"""The commands for features, recognisers and word error rates."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tetrasim.cli import options
from tetrasim.cli.adaptation import adapt
from tetrasim.cli.aligning import align
from tetrasim.cli.console import progress, report_account, say
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.errors import CorpusError
from tetrasim.storage.files import write_bytes
from tetrasim.wording import count

if TYPE_CHECKING:
    from tetrasim.asr.pipeline import FeatureSource

_METHODS = click.Choice(["none", "cmvn", "cmc", "cmc-mlr"], case_sensitive=False)
_frontend = click.option(
    "--frontend", type=click.Choice(["htk", "es201108", "afe"], case_sensitive=False), default="htk"
)
_rate = click.option(
    "--rate", type=click.IntRange(4000, 48000), metavar="HZ", help="Resample first."
)
_lm = click.option("--lm", type=options.PATH, metavar="ARPA", help="Use this language model.")
_CODEBOOK_UTTERANCES = 600


def _dsr_options(command: Callable[..., None]) -> Callable[..., None]:
    scheme = click.option(
        "--dsr",
        metavar="SCHEME",
        help="Send the features in packets, e.g. repetition or double8-200+weighted.",
    )
    loss = click.option(
        "--loss", metavar="PRESET|TRACE|RATE,BURST", help="Lose packets, e.g. condition-3."
    )
    codebooks = click.option(
        "--dsr-codebooks", type=options.PATH, help="From `tetrasim dsr train`."
    )
    return scheme(loss(codebooks(options.seed(command))))


def _feature_source(
    frontend: str,
    rate: int | None,
    dsr: str | None,
    loss: str | None,
    dsr_codebooks: Path | None,
    seed: int,
) -> "FeatureSource":
    from tetrasim.asr.pipeline import FeatureSource
    from tetrasim.dsr.quantisers import load_dsr_codebooks
    from tetrasim.dsr.scheme import DsrScheme
    from tetrasim.link.links import parse_pattern

    if not (dsr or loss or dsr_codebooks):
        return FeatureSource(frontend, rate)
    scheme = DsrScheme(dsr or "repetition", load_dsr_codebooks(dsr_codebooks))
    return FeatureSource(frontend, rate, scheme, parse_pattern(loss or "none", Path()), seed)


def _finish(listing: Any, message: str, failed: int) -> None:
    report_account(listing)
    say(message)
    if failed:
        say(f"{count(failed, 'utterance')} failed")
        sys.exit(1)


@click.command()
@click.argument("source", type=options.SOURCE)
@click.argument("destination", metavar="DEST", type=options.PATH)
@_frontend
@_rate
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["kaldi", "htk", "npy"], case_sensitive=False),
    default="kaldi",
)
@click.option(
    "--compensation", type=_METHODS, help="Write 39 values, moved toward those of --like."
)
@click.option(
    "--like", type=options.SOURCE, metavar="MODEL|SOURCE", help="A model, or a clean corpus."
)
@_dsr_options
@options.reading
@options.jobs
def features(
    source: Path,
    destination: Path,
    frontend: str,
    rate: int | None,
    file_format: str,
    compensation: str | None,
    like: Path | None,
    reading: Reading,
    jobs: int | None,
    **dsr: Any,
) -> None:
    """Write a corpus's features. DEST/feats.scp says where each utterance's are."""
    if bool(compensation) != bool(like) and compensation != "none":
        raise click.UsageError("--compensation and --like go together")
    from dataclasses import replace

    from tetrasim.asr.feature_files import refuse_taken, write_features
    from tetrasim.asr.jobs import CorpusRun, FeatureWork, codebook_like
    from tetrasim.corpus.formats import open_listing

    refuse_taken(destination)
    listing, codebook, clean = open_listing(source, reading), None, None
    if like:
        codebook, rate, clean = codebook_like(like, frontend, rate)
    extract = _feature_source(frontend, rate, **dsr)
    extract = replace(extract, for_htk_files=file_format == "htk" and not compensation)
    with progress("utterances") as move:
        work = FeatureWork(extract, compensation, codebook)
        run = CorpusRun(work, listing, jobs, move, extract.check_rates)
        written = write_features(run, destination, file_format, is_mfcc=not compensation)
    if clean:
        report_account(clean, named=True)
    _finish(
        listing,
        f"Wrote the features of {count(written, 'utterance')}: {destination / 'feats.scp'}",
        run.failed,
    )


@click.group()
def asr() -> None:
    """Train, adapt and run speech recognisers."""


asr.add_command(adapt)
asr.add_command(align)


@asr.command()
@click.argument("source", type=options.SOURCE)
@click.argument("model", type=options.PATH)
@click.option("--lexicon", type=options.PATH, help="CMU-style pronunciations. [default: letters]")
@click.option("--whole-words", is_flag=True, help="One model for each word, as for digits.")
@_lm
@_frontend
@_rate
@options.reading
@overwrite
def train(
    source: Path,
    model: Path,
    lexicon: Path | None,
    whole_words: bool,
    lm: Path | None,
    frontend: str,
    rate: int | None,
    reading: Reading,
) -> None:
    """Train a GMM-HMM recogniser and, without --lm, a trigram."""
    import itertools

    from tetrasim.asr.language_model import read_arpa
    from tetrasim.asr.lexicon import read_lexicon
    from tetrasim.asr.pipeline import training_set
    from tetrasim.asr.training import PASSES, train_recogniser
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files, distinct_utterances, load_utterances

    listing = open_listing(source, reading)
    utterances, passes = distinct_utterances(listing), itertools.count(1)
    claim(model, [lexicon, lm], corpus_files(listing))
    pronunciations = read_lexicon(lexicon) if lexicon else None
    ngrams = read_arpa(lm) if lm else None
    with progress("passes") as move:
        train_recogniser(
            *training_set(load_utterances(utterances), frontend, rate),
            lexicon=pronunciations,
            whole_words=whole_words,
            language_model=ngrams,
            advance=lambda: move(next(passes), PASSES),
        ).save(model)
    report_account(listing)
    say(f"Wrote {model}")


@asr.command()
@click.argument("model")
@click.argument("source", type=options.SOURCE)
@click.option("-o", "--output", required=True, metavar="HYP", help='Gets "id words" lines.')
@click.option("--compensation", type=_METHODS, help="[default: cmc, or none with DSR]")
@_lm
@click.option("--lm-weight", type=click.FloatRange(0, 1000), help="[default: the model's]")
@options.language
@options.device
@_dsr_options
@options.reading
@options.jobs
@overwrite
def decode(
    model: str,
    source: Path,
    output: str,
    compensation: str | None,
    lm: Path | None,
    lm_weight: float | None,
    language: str | None,
    device: str | None,
    reading: Reading,
    jobs: int | None,
    **dsr: Any,
) -> None:
    """Recognise a corpus.

    MODEL is ours, a pretrained model's folder, or whisper:NAME or ctc:NAME on Hugging Face.
    """
    from tetrasim.asr.jobs import CorpusRun, OwnRecogniser, Work, adjusted
    from tetrasim.asr.recogniser import load_recogniser
    from tetrasim.asr.recognisers import judge_kind, open_judge
    from tetrasim.asr.transcripts.reading import write_transcripts
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files

    judge, listing = judge_kind(model), open_listing(source, reading)
    claim(output, [model, lm, dsr["dsr_codebooks"], dsr["loss"]], corpus_files(listing))
    work: Work
    if judge:
        if compensation not in (None, "none") or dsr["dsr"] or dsr["loss"]:
            raise click.UsageError(
                "a pretrained model hears audio; it has no features to compensate or send"
            )
        work = open_judge(*judge, lm=lm, lm_weight=lm_weight, language=language, device=device)
    else:
        if language or device:
            raise click.UsageError("--language and --device are for pretrained models")
        ours = adjusted(load_recogniser(model), lm, lm_weight)
        features = _feature_source(ours.frontend, ours.rate, **dsr)
        features.check_rates({ours.rate: model})
        work = OwnRecogniser(ours, features, compensation or ("none" if features.scheme else "cmc"))
    with progress("utterances") as move:
        run = CorpusRun(work, listing, jobs, move)
        heard = dict(run)
    write_transcripts(output, {u.id: heard[u.id] for u in run.utterances if u.id in heard})
    _finish(listing, f"Recognised {count(len(heard), 'utterance')}", run.failed)


@asr.command()
@click.argument("source", type=options.SOURCE)
@click.argument("target", metavar="ARPA", type=options.PATH)
@click.option("--order", type=click.IntRange(1, 6), default=3)
@click.option(
    "--format",
    "text_format",
    type=click.Choice(["kaldi", "lines", "trn", "stm", "table"], case_sensitive=False),
    help="For a file whose name does not say.",
)
@options.column
@overwrite
def lm(
    source: Path, target: Path, order: int, text_format: str | None, columns: dict[str, str]
) -> None:
    """Train a modified Kneser-Ney n-gram model on transcripts, as `wer` takes them for REF."""
    from tetrasim.asr.language_model import END, START, to_arpa, train_ngrams
    from tetrasim.asr.transcripts.nist import first_reading
    from tetrasim.asr.transcripts.reading import read_transcripts
    from tetrasim.corpus.account import Account
    from tetrasim.corpus.loading import corpus_files

    claim(target, corpus_files(source) if source.is_dir() else [source])
    (said,) = read_transcripts([source], [text_format] if text_format else [], Reading(columns))
    if said.format == "ctm":
        raise CorpusError(f"{source}: has single words, but a language model needs sentences")
    texts = (first_reading(passage.text).split() for passage in said.passages)
    sentences = list(filter(None, ([w for w in words if w not in (START, END)] for words in texts)))
    if not sentences:
        raise CorpusError(f"{source}: holds no transcripts")
    write_bytes(target, to_arpa(train_ngrams(sentences, order)).encode())
    for line in (Account(len(said.passages), len(sentences)).headline(), *said.omissions):
        say(line)


@click.group()
def dsr() -> None:
    """Distributed speech recognition. Its schemes are options of `features` and `asr decode`."""


@dsr.command("train")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.SOURCE)
@click.argument("target", metavar="OUT", type=options.PATH)
@click.option(
    "--frontend", type=click.Choice(["es201108", "afe"], case_sensitive=False), default="es201108"
)
@click.option("--rate", type=click.IntRange(8000, 16000), default=8000, metavar="HZ")
@options.reading
@overwrite
def train_dsr(
    sources: tuple[Path, ...], target: Path, frontend: str, rate: int, reading: Reading
) -> None:
    """Train the quantisers and their statistics on one or more corpora."""
    from tetrasim.asr.pipeline import FeatureSource
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files, load_utterances, sample_utterances
    from tetrasim.dsr.quantisers import train_dsr_codebooks
    from tetrasim.frontend import frontend_rate

    listings = [open_listing(source, reading) for source in sources]
    claim(target, corpus_files(*listings))
    speech = load_utterances(sample_utterances(listings, _CODEBOOK_UTTERANCES))
    extract = FeatureSource(frontend, rate)
    codebooks = train_dsr_codebooks([extract(*spoken).values for spoken in speech])
    codebooks._replace(trained_for=(frontend, frontend_rate(frontend, rate))).save(target)
    for listing in listings:
        report_account(listing, named=True)
    say(f"Wrote {target}")
