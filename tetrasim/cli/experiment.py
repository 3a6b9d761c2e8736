"""The command that runs a recipe."""

from pathlib import Path

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress, report_account
from tetrasim.cli.outputs import claim, overwrite


@click.command()
@click.argument("recipe", type=options.PATH)
@click.option(
    "--data", type=options.PATH, default=".", metavar="DIR", help="Where the recipe's corpora are."
)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="DIR")
@options.jobs
@overwrite
def experiment(recipe: Path, data: Path, output: Path, jobs: int | None) -> None:
    """Run a recipe, and write results.csv and report.html. Run it again to resume."""
    from tetrasim.experiments.running import run_experiment
    from tetrasim.reports.experiment import summary_lines, write_results

    for name in ("results.csv", "report.html"):
        claim(output / name)
    with progress("steps") as move:
        results = run_experiment(recipe, data, output, jobs=jobs, progress=move)
    write_results(results, output)
    for listing in results.listings:
        report_account(listing, named=True)
    click.echo("\n".join(summary_lines(results)))
    click.echo(f"Wrote {output / 'results.csv'} and {output / 'report.html'}")
