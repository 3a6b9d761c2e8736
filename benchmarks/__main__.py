"""Time tetrasim beside its peers in one run, and print Markdown tables.

TETRASIM_TEST_DATA gives the speech (or else the demo clip does), and TETRASIM_ETSI_DIR ETSI's
programs. A peer that is not installed is left out.
"""

import argparse
import functools
import os
import tempfile
from pathlib import Path

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile its modules
for _variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")

from benchmarks import (  # noqa: E402
    calibration,
    cases,
    commands,
    fidelity,
    headlines,
    jobs,
    judges,
    overdrive,
    scoring,
    shards,
    steps,
    traffic,
)
from benchmarks.harness import SECONDS  # noqa: E402

_BY_LENGTH = {
    "stages": functools.partial(steps.compare, cases.stages),
    "codecs": functools.partial(steps.compare, cases.codecs),
    "links": functools.partial(steps.compare, cases.links),
    "front-ends": functools.partial(steps.compare, cases.front_ends),
    "commands": commands.commands,
}
_BY_SCALE = {
    "headlines": headlines.headlines,
    "wer": scoring.formats,
    "adapt": judges.adapting,
    "corpora": jobs.corpora,
    "scaling": jobs.scaling,
    "memory": jobs.memory,
    "traffic": traffic.logs,
    "shards": shards.shards,
}
_FIDELITY = {
    "quality": fidelity.codecs,
    "link": fidelity.link_plot,
    "calibration": calibration.fits,
    "overdrive": overdrive.intelligibility,
    "alignment": traffic.alignment,
    "whisper": judges.whisper,
}


def main() -> None:
    known = [*_BY_LENGTH, *_BY_SCALE, *_FIDELITY]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes")
    parser.add_argument(
        "parts", nargs="*", help=f"{', '.join(known)}; by default all but the last six"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(known):
        parser.error(f"no part {min(unknown)}")
    scale = 0.1 if options.quick else 1
    for name in options.parts or [*_BY_SCALE, *_BY_LENGTH]:
        with tempfile.TemporaryDirectory() as folder:
            if name in _BY_LENGTH:
                _BY_LENGTH[name](Path(folder), (*SECONDS[:-1], round(SECONDS[-1] * scale)))
            elif name in _BY_SCALE:
                _BY_SCALE[name](Path(folder), scale)
            else:
                _FIDELITY[name]()


if __name__ == "__main__":
    main()
