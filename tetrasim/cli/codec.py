"""The commands for the TETRA codec's bits and codebooks."""

from pathlib import Path

import click

from tetrasim.cli import options
from tetrasim.cli.console import report_account, report_clipping
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.errors import naming
from tetrasim.storage.files import read_bytes, write_bytes


@click.group()
def codec() -> None:
    """Work with TETRA bitstreams and codebooks."""


_TRAINING_UTTERANCES = 10_000
_RAW_SUFFIXES = (".raw", ".pcm")
_codebooks = click.option(
    "--codebooks",
    default="etsi",
    metavar="etsi|builtin|PATH",
    help="Both ends must use the same; the bits do not say which.",
)


@codec.command()
@click.argument("source", metavar="IN")
@click.argument("target", metavar="BITS")
@_codebooks
@overwrite
def encode(source: str, target: str, codebooks: str) -> None:
    """Encode audio to ETSI's serial format.

    IN is any audio file, or 8 kHz 16-bit samples without a header if it ends in .raw or .pcm.
    """
    from tetrasim.audio.reading import read_audio
    from tetrasim.audio.samples import limit, to_pcm
    from tetrasim.codecs import open_codec
    from tetrasim.link.tetra.etsi_files import to_serial

    claim(target, [source, codebooks])
    tetra = open_codec("tetra", codebooks=codebooks)
    is_raw = source.lower().endswith(_RAW_SUFFIXES)
    x, _ = read_audio(source, tetra.rate, raw_rate=tetra.rate if is_raw else None)
    report_clipping(source, limit(x))
    write_bytes(target, to_serial(tetra.encode(to_pcm(x))))


@codec.command()
@click.argument("source", metavar="BITS")
@click.argument("target", metavar="OUT")
@_codebooks
@overwrite
def decode(source: str, target: str, codebooks: str) -> None:
    """Decode ETSI's serial format: 240 samples a frame, 40 samples late, as sdecoder does.

    OUT has no header if it ends in .raw or .pcm.
    """
    from tetrasim.audio.writing import write_audio
    from tetrasim.codecs import open_codec
    from tetrasim.link.tetra.etsi_files import from_serial

    claim(target, [source, codebooks])
    tetra = open_codec("tetra", codebooks=codebooks)
    with naming(source):
        pcm = tetra.decode(*from_serial(read_bytes(source)))
    if target.lower().endswith(_RAW_SUFFIXES):
        write_bytes(target, pcm.tobytes())
    else:
        write_audio(target, pcm, tetra.rate)


_stolen = click.option("--stolen", is_flag=True, help="Signalling has the first half of each slot.")


@codec.command()
@click.argument("source", metavar="BITS")
@click.argument("target", metavar="CHAN")
@_stolen
@overwrite
def protect(source: str, target: str, stolen: bool) -> None:
    """Channel-code a serial file, as ccoder does. A last frame with no partner is doubled."""
    from tetrasim.link.tetra import traffic_channel
    from tetrasim.link.tetra.etsi_files import from_serial, to_slot_file

    claim(target, [source])
    with naming(source):
        frames, _ = from_serial(read_bytes(source))
    write_bytes(target, to_slot_file(traffic_channel.protect(frames, stolen)))


@codec.command()
@click.argument("source", metavar="CHAN")
@click.argument("target", metavar="BITS")
@_stolen
@overwrite
def recover(source: str, target: str, stolen: bool) -> None:
    """Decode channel-coded slots to a serial file with bad-frame flags, as cdecoder does."""
    from tetrasim.link.tetra import traffic_channel
    from tetrasim.link.tetra.etsi_files import from_slot_file, to_serial

    claim(target, [source])
    with naming(source):
        soft = from_slot_file(read_bytes(source))
    write_bytes(target, to_serial(*traffic_channel.recover(soft, stolen)))


@codec.command("import")
@click.argument("package", type=options.PATH)
def import_(package: Path) -> None:
    """Keep the codebooks of ETSI's zip or unpacked folder, for codebooks = "etsi"."""
    from tetrasim.codecs.tetra.codebooks import import_codebooks, imported_file

    import_codebooks(package)
    click.echo(f"ETSI's codebooks are checked and kept in {imported_file()}")


@codec.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=options.SOURCE)
@click.argument("target", metavar="OUT", type=options.PATH)
@options.seed
@options.reading
@overwrite
def train(sources: tuple[Path, ...], target: Path, seed: int, reading: Reading) -> None:
    """Train codebooks on one or more corpora, and write them as JSON."""
    from tetrasim.codecs.tetra.constants import RATE
    from tetrasim.codecs.tetra.training import train_codebooks
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files, load_utterances, sample_utterances

    listings = [open_listing(source, reading) for source in sources]
    claim(target, corpus_files(*listings))
    utterances = sample_utterances(listings, _TRAINING_UTTERANCES)
    speech = (x for _, x, _ in load_utterances(utterances, RATE))
    train_codebooks(speech, seed=seed).save(target)
    for listing in listings:
        report_account(listing, named=True)
    click.echo(f"Wrote {target}")
