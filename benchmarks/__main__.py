"""Time tetrasim beside its peers in one run, and print Markdown tables.

TETRASIM_TEST_DATA gives the speech (or else the demo clip does), and TETRASIM_ETSI_DIR ETSI's
programs. A peer that is not installed is left out.
"""

import argparse
import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every step is timed on one core

from benchmarks import fidelity, jobs, steps
from benchmarks.harness import SECONDS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes")
    parser.add_argument(
        "parts", nargs="*", help="any of those below; by default all that are about speed"
    )
    speeds = {
        "codecs": lambda: steps.compare(steps.codecs, lengths),
        "stages": lambda: steps.compare(steps.stages, lengths),
        "front-ends": lambda: steps.compare(steps.front_ends, lengths),
        "adapters": lambda: steps.compare(steps.adapters, lengths),
        "commands": lambda: jobs.in_scratch(jobs.commands, lengths),
        "corpora": lambda: jobs.in_scratch(jobs.corpora, scale),
        "scaling": lambda: jobs.in_scratch(jobs.scaling, scale),
        "memory": lambda: jobs.in_scratch(jobs.memory, scale),
    }
    parts = speeds | {
        "quality": fidelity.codecs,
        "link": fidelity.link_plot,
        "calibration": fidelity.calibration,
    }
    parser.epilog = "parts: " + ", ".join(parts)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {min(unknown)}")
    scale = 0.1 if options.quick else 1
    lengths = (*SECONDS[:-1], round(SECONDS[-1] * scale))
    for name in options.parts or speeds:
        parts[name]()


if __name__ == "__main__":
    main()
