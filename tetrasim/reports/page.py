"""Self-contained HTML pages."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from tetrasim.audio.writing import encode_audio
from tetrasim.reports.figures import encoded
from tetrasim.storage.files import AnyPath, write_bytes


@dataclass
class Section:
    """A heading, then any of: a paragraph, a table, figures, two aligned texts, and a player."""

    title: str
    text: str = ""
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    aligned: list[tuple[str, str]] = field(default_factory=list)  # what was said, and heard
    audio: tuple[np.ndarray, int] | None = None
    half: bool = False  # whether it shares its row with the next


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _image(figure: Figure) -> str:
    """Lines stay sharp as PNG, but a spectrogram would be several times as large."""
    kind = "jpeg" if any(axes.images for axes in figure.axes) else "png"
    return _data_url(f"image/{kind}", encoded(figure, kind))


def _sound(audio: tuple[np.ndarray, int]) -> str:
    kind = "flac" if len(audio[0]) else "wav"
    return _data_url(f"audio/{kind}", encode_audio(*audio, kind))


def write_page(path: AnyPath, title: str, sections: list[Section]) -> None:
    """Write a page that needs no other file and no network. All text is escaped."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"image": _image, "sound": _sound}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    write_bytes(path, template.render(title=title, sections=sections).encode(errors="replace"))
