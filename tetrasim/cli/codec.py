"""The commands for the TETRA codec's bits and codebooks."""

from pathlib import Path

import click

from tetrasim.cli import options


@click.group()
def codec() -> None:
    """Work with TETRA bitstreams and codebooks."""


@codec.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.PATH)
@click.argument("target", metavar="OUT", type=options.PATH)
@options.seed
def train(sources: tuple[Path, ...], target: Path, seed: int) -> None:
    """Train codebooks on one or more corpora, and write them as JSON."""
    from tetrasim.codecs.tetra.constants import RATE
    from tetrasim.codecs.tetra.training import train_codebooks
    from tetrasim.core.files import protect_inputs
    from tetrasim.corpus.loading import load_utterances, sample_utterances

    utterances = sample_utterances(sources, 10_000)
    protect_inputs(target, [*sources, *(utterance.recording.path for utterance in utterances)])
    speech = (x for _, x, _ in load_utterances(utterances, RATE))
    train_codebooks(speech, seed=seed).save(target)
    click.echo(f"Wrote {target}")
