"""The ``tetrasim`` command. Each subcommand imports the library only when it runs."""

import gc
import os
import sys

import click

from tetrasim.cli import (
    codec,
    doctor,
    equipment,
    experiment,
    loss,
    recognition,
    scoring,
    traffic,
    transform,
)
from tetrasim.cli.console import fail, keep_interrupts, show_log
from tetrasim.errors import TetrasimError, describe


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="tetrasim")
def tetrasim() -> None:
    """Turn clean speech into what a TETRA radio would have delivered."""


for _command in (
    transform.demo,
    transform.run,
    transform.corpus,
    traffic.traffic,
    transform.channels,
    doctor.doctor,
    codec.codec,
    loss.loss,
    equipment.probe,
    equipment.calibrate,
    equipment.inspect,
    recognition.features,
    recognition.asr,
    recognition.dsr,
    scoring.wer,
    experiment.experiment,
):
    tetrasim.add_command(_command)


def main() -> None:
    """Run a command. Whatever a user can put right is reported in one line."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use processes, and threads start slowly
    show_log()
    sys.unraisablehook = keep_interrupts
    try:
        status = tetrasim.main(prog_name="tetrasim", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        fail(" ".join(error.format_message().split()), error.exit_code)
    except click.Abort:
        fail("interrupted", 130)
    except (TetrasimError, OSError, MemoryError) as error:
        fail(describe(error), 1)
    # Or the interpreter goes through all of Numba's objects as it ends. After an error it must:
    # the traceback may hold a resampler, whose library would complain at length of a leak.
    gc.freeze()
    sys.exit(status)
