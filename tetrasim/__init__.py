"""Turn clean speech into what a TETRA radio would have delivered.

>>> import numpy, tetrasim
>>> tetrasim.load_channel("tetra")(numpy.zeros(16000), 16000).shape
(8000,)
"""

import importlib
from typing import Any

# Each name is imported from its module on first use, so that `import tetrasim` costs nothing.
_MODULES = {
    "Channel": "channel",
    "Result": "channel",
    "load_channel": "channel",
    "TetrasimError": "errors",
    "read_audio": "audio.reading",
    "write_audio": "audio.writing",
    "mix_down": "audio.samples",
    "open_codec": "codecs",
    "calibrate_pairs": "calibration.job",
    "calibrate_unpaired": "calibration.job",
    "extract_features": "frontend",
    "Codebook": "frontend.compensation",
    "compensate": "frontend.compensation",
    "DsrScheme": "dsr.scheme",
    "load_dsr_codebooks": "dsr.quantisers",
    "load_recogniser": "asr.recogniser",
    "score": "asr.scoring",
    "transform_corpus": "corpus.job",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
