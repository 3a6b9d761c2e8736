"""The commands for packet loss traces."""

from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.outputs import claim, overwrite

_format = click.option(
    "--format",
    "trace_format",
    type=click.Choice(["text", "g192", "byte", "bit"], case_sensitive=False),
    help="Text, or a form of ITU-T G.192. [default: by the suffix and the content]",
)


@click.group()
def loss() -> None:
    """Generate traces of lost packets, and fit models to them."""


@loss.command()
@click.argument("target", metavar="OUT")
@click.option("--model", help="independent, two-state, gilbert, gilbert-elliott or three-state.")
@click.option("--rate", type=float, help="The share of packets lost.")
@click.option("--burst", type=float, help="The mean length of a run of losses.")
@click.option("--preset", help="Instead: EP1-3, WLAN, condition-1 to -5, or grid-RATE-BURST.")
@click.option("--packets", type=click.IntRange(1, 100_000_000), required=True, metavar="N")
@click.option("--bits", is_flag=True, help="In G.192, write bit errors instead of erased frames.")
@_format
@options.seed
@overwrite
def generate(
    target: str, packets: int, bits: bool, trace_format: str | None, seed: int, **pattern: Any
) -> None:
    """Write a trace: 1 for each lost packet. OUT ends in .txt, .g192, .byte or .bit."""
    if (pattern["rate"] is None) == (pattern["preset"] is None):
        raise click.UsageError("give either --rate or --preset")
    from tetrasim.link.links import Pattern
    from tetrasim.link.traces import write_trace
    from tetrasim.numerics.seeds import Seeds

    claim(target)
    lost = Pattern(**pattern).hits(packets, Seeds(seed, "").generator("trace"))
    write_trace(target, lost, trace_format, bits=bits)


@loss.command()
@click.argument("trace", type=options.PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and plot only with --plot.")
@click.option(
    "--plot", type=options.PATH, metavar="FILE.png", help="[default: TRACE's name-fit.png]"
)
@_format
@overwrite
def fit(trace: Path, as_json: bool, plot: Path | None, trace_format: str | None) -> None:
    """Fit every model to a trace, and plot their burst and gap lengths beside its own."""
    import msgspec

    from tetrasim.link.loss_fitting import fit_trace
    from tetrasim.link.traces import read_trace

    if plot := plot or (None if as_json else Path(f"{trace.stem}-fit.png")):
        claim(plot, [trace])
    lost = read_trace(trace, trace_format)
    fitted = fit_trace(lost)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(fitted.as_dict())).decode())
    else:
        click.echo(
            f"{fitted.packets:,} packets, rate {fitted.rate:.4f}, burst {fitted.burst:.3f}\n"
        )
        click.echo(f"{'model':<16}{'rate':>7}{'burst':>8}{'BIC':>12}  probabilities")
        for model, _, bic, note in fitted.fits:
            values = ", ".join(f"{name} = {p:.6g}" for name, p in model.probabilities.items())
            click.echo(f"{model.name:<16}{model.rate:7.4f}{model.burst:8.3f}{bic:12.1f}  {values}")
            if note:
                click.echo(f"{'':<45}({note})")
        click.echo(f"\nBest, with the lowest BIC: {fitted.best.model.name}. Plot: {plot}")
    if plot:
        from tetrasim.reports.figures import save
        from tetrasim.reports.losses import run_length_figure

        save(run_length_figure(lost, fitted), plot)
