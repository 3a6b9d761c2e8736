"""Speech codecs behind one interface. A new one is a module and a line in `CODECS`."""

from typing import Any

from tetrasim.codecs.base import Codec
from tetrasim.errors import SettingError
from tetrasim.settings.names import choose, load_object

CODECS = {
    "tetra": "codecs.tetra.codec:Tetra",
    "tetra-etsi": "codecs.etsi:EtsiPrograms",
    **{f"amr{rate}": "codecs.amr:Amr" for rate in (475, 515, 59, 67, 74, 795, 102, 122)},
    "gsm": "codecs.telephony:Gsm",
    "g711-ulaw": "codecs.telephony:G711",
    "g711-alaw": "codecs.telephony:G711",
    "g726": "codecs.adpcm:G726",
    "g722": "codecs.adpcm:G722",
    "opus": "codecs.opus:Opus",
    "codec2": "codecs.codec2:Codec2",
}


def open_codec(name: str, **options: Any) -> Codec:
    """The codec of that name, ready to use. Raises `NotInstalledError` if it is not installed.

    >>> open_codec("tetra").frame_samples
    240
    """
    name = choose(name, CODECS, "codec")
    kind = load_object(CODECS[name])
    if unknown := [option for option in options if option not in kind.options]:
        raise SettingError(f"{unknown[0]}: does not apply to the codec {name}")
    return kind(name, **options)
