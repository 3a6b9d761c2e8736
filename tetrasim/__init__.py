"""Turn clean speech into what a TETRA radio would have delivered.

>>> import numpy, tetrasim
>>> tetrasim.load_channel("tetra")(numpy.zeros(16000), 16000).shape
(8000,)
"""

import importlib
from typing import TYPE_CHECKING, Any

# Each name is imported from its module on first use, so that `import tetrasim` costs nothing.
_MODULES = {
    "load_channel": "channel",
    "Channel": "channel",
    "Result": "channel",
    "read_audio": "audio.reading",
    "write_audio": "audio.writing",
    "mix_down": "audio.samples",
    "transform_corpus": "corpus.job",
    "calibrate_pairs": "calibration.job",
    "calibrate_unpaired": "calibration.job",
    "extract_features": "frontend",
    "Codebook": "frontend.compensation",
    "compensate": "frontend.compensation",
    "DsrScheme": "dsr.scheme",
    "load_dsr_codebooks": "dsr.quantisers",
    "load_recogniser": "asr.recogniser",
    "score": "asr.scoring",
    "Score": "asr.scoring",
    "open_codec": "codecs",
    "Codec": "codecs.base",
    "Stage": "stages.base",
    "Context": "stages.base",
    "TetrasimError": "errors",
}

if TYPE_CHECKING:  # editors and type checkers see the same names as plain imports
    from tetrasim.asr.recogniser import load_recogniser as load_recogniser
    from tetrasim.asr.scoring import Score as Score
    from tetrasim.asr.scoring import score as score
    from tetrasim.audio.reading import read_audio as read_audio
    from tetrasim.audio.samples import mix_down as mix_down
    from tetrasim.audio.writing import write_audio as write_audio
    from tetrasim.calibration.job import calibrate_pairs as calibrate_pairs
    from tetrasim.calibration.job import calibrate_unpaired as calibrate_unpaired
    from tetrasim.channel import Channel as Channel
    from tetrasim.channel import Result as Result
    from tetrasim.channel import load_channel as load_channel
    from tetrasim.codecs import open_codec as open_codec
    from tetrasim.codecs.base import Codec as Codec
    from tetrasim.corpus.job import transform_corpus as transform_corpus
    from tetrasim.dsr.quantisers import load_dsr_codebooks as load_dsr_codebooks
    from tetrasim.dsr.scheme import DsrScheme as DsrScheme
    from tetrasim.errors import TetrasimError as TetrasimError
    from tetrasim.frontend import extract_features as extract_features
    from tetrasim.frontend.compensation import Codebook as Codebook
    from tetrasim.frontend.compensation import compensate as compensate
    from tetrasim.stages.base import Context as Context
    from tetrasim.stages.base import Stage as Stage

    __version__: str
else:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
