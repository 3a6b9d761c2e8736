"""The commands for features, recognisers and word error rates."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import count, progress, say
from tetrasim.core.errors import CorpusError
from tetrasim.core.files import protect_inputs, write_bytes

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


def _finish(message: str, failed: int) -> None:
    say(message)
    if failed:
        say(f"{count(failed, 'recording')} failed")
        sys.exit(1)


@click.command()
@click.argument("source", type=options.PATH)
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
    "--like", type=options.PATH, metavar="MODEL|SOURCE", help="A model, or a clean corpus."
)
@_dsr_options
@options.jobs
def features(
    source: Path,
    destination: Path,
    frontend: str,
    rate: int | None,
    file_format: str,
    compensation: str | None,
    like: Path | None,
    jobs: int | None,
    **dsr: Any,
) -> None:
    """Write a corpus's features. DEST/feats.scp says where each utterance's are."""
    if bool(compensation) != bool(like) and compensation != "none":
        raise click.UsageError("--compensation and --like go together")
    from tetrasim.asr.feature_files import write_features
    from tetrasim.asr.jobs import CorpusRun, CorpusWork, codebook_like

    if (destination / "feats.scp").exists():
        raise CorpusError(f"{destination}: already holds features; choose a new folder")
    codebook = None
    if like:
        codebook, rate = codebook_like(like, frontend, rate)
    work = CorpusWork(_feature_source(frontend, rate, **dsr), compensation, codebook)
    with progress("utterances") as move:
        run = CorpusRun(work, source, jobs, move)
        written = write_features(run, destination, file_format)
    _finish(
        f"Wrote the features of {count(written, 'utterance')}: {destination / 'feats.scp'}",
        run.failed,
    )


@click.group()
def asr() -> None:
    """Train and run speech recognisers."""


@asr.command()
@click.argument("source", type=options.PATH)
@click.argument("model", type=options.PATH)
@click.option("--lexicon", type=options.PATH, help="CMU-style pronunciations. [default: letters]")
@click.option("--whole-words", is_flag=True, help="One model for each word, as for digits.")
@_lm
@_frontend
@_rate
def train(
    source: Path,
    model: Path,
    lexicon: Path | None,
    whole_words: bool,
    lm: Path | None,
    frontend: str,
    rate: int | None,
) -> None:
    """Train a GMM-HMM recogniser and, without --lm, a trigram."""
    import itertools

    from tetrasim.asr.language_model import read_arpa
    from tetrasim.asr.lexicon import read_lexicon
    from tetrasim.asr.pipeline import training_set
    from tetrasim.asr.training import PASSES, train_recogniser
    from tetrasim.corpus.loading import corpus_files, distinct_utterances, load_utterances

    utterances, passes = distinct_utterances(source), itertools.count(1)
    protect_inputs(model, [lexicon, lm], corpus_files(source))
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
    say(f"Wrote {model}")


@asr.command()
@click.argument("model")
@click.argument("source", type=options.PATH)
@click.option("-o", "--output", required=True, metavar="HYP", help='Gets "id words" lines.')
@click.option("--compensation", type=_METHODS, help="[default: cmc, or none with DSR]")
@_lm
@click.option("--lm-weight", type=click.FloatRange(0, 1000), help="[default: the model's]")
@_dsr_options
@options.jobs
def decode(
    model: str,
    source: Path,
    output: str,
    compensation: str | None,
    lm: Path | None,
    lm_weight: float | None,
    jobs: int | None,
    **dsr: Any,
) -> None:
    """Recognise a corpus. MODEL is ours, a CTC model's folder, or ctc:NAME on Hugging Face."""
    from tetrasim.asr import ctc
    from tetrasim.asr.jobs import CorpusRun, CorpusWork, adjusted
    from tetrasim.asr.recogniser import load_recogniser
    from tetrasim.asr.transcripts import write_transcripts
    from tetrasim.corpus.loading import corpus_files

    protect_inputs(output, [model, lm, dsr["dsr_codebooks"], dsr["loss"]], corpus_files(source))
    if Path(model).is_dir() and not Path(model, "config.json").exists():
        raise click.UsageError(f"{model}: not a CTC model's folder; MODEL comes before SOURCE")
    if model.startswith(ctc.PREFIX) or Path(model).is_dir():
        if compensation not in (None, "none") or dsr["dsr"] or dsr["loss"]:
            raise click.UsageError(
                "a CTC model hears audio; it has no features to compensate or send"
            )
        judge = ctc.CtcRecogniser(model.removeprefix(ctc.PREFIX), lm, lm_weight)
        work, jobs = CorpusWork(judge), 1  # PyTorch has its own threads
    else:
        ours = adjusted(load_recogniser(model), lm, lm_weight)
        features = _feature_source(ours.frontend, ours.rate, **dsr)
        work = CorpusWork(
            features, compensation or ("none" if features.scheme else "cmc"), model=ours
        )
    with progress("utterances") as move:
        run = CorpusRun(work, source, jobs, move)
        heard = dict(run)
    write_transcripts(output, {u.id: heard[u.id] for u in run.utterances if u.id in heard})
    _finish(f"Recognised {count(len(heard), 'utterance')}", run.failed)


@asr.command()
@click.argument("source", type=options.PATH)
@click.argument("target", metavar="ARPA", type=options.PATH)
@click.option("--order", type=click.IntRange(1, 6), default=3)
def lm(source: Path, target: Path, order: int) -> None:
    """Train a modified Kneser-Ney n-gram model on a corpus's transcripts."""
    from tetrasim.asr.language_model import to_arpa, train_ngrams
    from tetrasim.asr.transcripts import read_transcripts
    from tetrasim.corpus.loading import corpus_files

    protect_inputs(target, corpus_files(source) if source.is_dir() else [source])
    sentences = [text.split() for text in read_transcripts(source)[0].values() if text]
    if not sentences:
        raise CorpusError(f"{source}: holds no transcripts")
    write_bytes(target, to_arpa(train_ngrams(sentences, order)).encode())


@click.group()
def dsr() -> None:
    """Distributed speech recognition. Its schemes are options of `features` and `asr decode`."""


@dsr.command("train")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.PATH)
@click.argument("target", metavar="OUT", type=options.PATH)
@click.option(
    "--frontend", type=click.Choice(["es201108", "afe"], case_sensitive=False), default="es201108"
)
@click.option("--rate", type=click.IntRange(8000, 16000), default=8000, metavar="HZ")
def train_dsr(sources: tuple[Path, ...], target: Path, frontend: str, rate: int) -> None:
    """Train the quantisers and their statistics on one or more corpora."""
    from tetrasim.asr.pipeline import FeatureSource
    from tetrasim.corpus.loading import corpus_files, load_utterances, sample_utterances
    from tetrasim.dsr.quantisers import train_dsr_codebooks

    protect_inputs(target, corpus_files(*sources))
    speech = load_utterances(sample_utterances(sources, _CODEBOOK_UTTERANCES))
    extract = FeatureSource(frontend, rate)
    train_dsr_codebooks([extract(*spoken).values for spoken in speech]).save(target)
    say(f"Wrote {target}")
