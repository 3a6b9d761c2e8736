"""Speech codecs behind one interface. A new one is a module and a line in `CODECS`."""

from collections.abc import Iterable
from typing import Any

from tetrasim.codecs.base import Codec
from tetrasim.errors import SettingError
from tetrasim.settings.names import find_class

ENTRY_POINTS = "tetrasim.codecs"
CODECS = {
    "tetra": "codecs.tetra.codec:Tetra",
    "tetra-etsi": "codecs.etsi:EtsiPrograms",
    **{f"amr{rate}": "codecs.amr:Amr" for rate in (475, 515, 59, 67, 74, 795, 102, 122)},
    "gsm": "codecs.telephony:Gsm",
    "g711-ulaw": "codecs.telephony:G711",
    "g711-alaw": "codecs.telephony:G711",
    "g726": "codecs.adpcm:G726",
    "g722": "codecs.adpcm:G722",
    "g729": "codecs.g729:G729",
    "amr-wb": "codecs.amr_wideband:AmrWideband",
    "mp3": "codecs.recorders:Mp3",
    "ima-adpcm": "codecs.recorders:ImaAdpcm",
    "opus": "codecs.opus:Opus",
    "codec2": "codecs.codec2:Codec2",
}


def find_codec(name: str) -> tuple[str, type[Codec]]:
    """A codec's registered name and its class, which may be another package's."""
    return find_class(name, CODECS, ENTRY_POINTS, Codec, "codec")  # type: ignore[type-abstract]


def refuse_other_options(name: str, kind: type[Codec], options: Iterable[str]) -> None:
    if unknown := set(options) - set(kind.options()):
        own = ", ".join(kind.options()) or "no options"
        raise SettingError(f"{min(unknown)}: does not apply to the codec {name}, which takes {own}")


def open_codec(name: str, **options: Any) -> Codec:
    """The codec of that name, ready to encode and decode int16 samples.

    Args:
        name: As in a `codec` stage.
        options: The codec's own, such as `bitrate`.

    Raises:
        NotInstalledError: Its library or program is missing.

    >>> open_codec("tetra").frame_samples
    240
    """
    name, kind = find_codec(name)
    refuse_other_options(name, kind, options)
    return kind(name, **options)
