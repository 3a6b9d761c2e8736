"""The settings of traffic: a TOML file, over our defaults."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tetrasim.channel import Channel
from tetrasim.errors import SettingError, naming
from tetrasim.numerics.seeds import Seeds
from tetrasim.settings.drawn import drawer, extremes
from tetrasim.settings.tables import Settings, convert, read_toml
from tetrasim.storage.files import AnyPath
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
DEFAULTS = Path(__file__).with_name("defaults.toml")
Seconds = Annotated[float, Meta(ge=0, le=600)]


class Habits(Settings, frozen=True, kw_only=True):
    """The values for one turn, after drawing. `defaults.toml` explains them."""

    talkers: Annotated[int, Meta(ge=1, le=100)]
    pause_s: Seconds
    lead_s: Seconds
    hang_s: Seconds
    empty_share: Annotated[float, Meta(ge=0, le=0.9)]
    empty_s: Annotated[float, Meta(ge=0.05, le=600)]
    turn_s: Annotated[float, Meta(ge=0.1, le=600)]
    late_share: Annotated[float, Meta(ge=0, le=1)]
    late_s: Seconds
    join_words: bool


def without_muting(channel: Channel) -> Channel:
    """The channel, having checked that it leaves the transcripts right."""
    if "push-to-talk" in channel.stage_types:
        raise SettingError(
            "a push-to-talk stage would cut words that the transcripts keep; take it out, and set "
            "late_share in the settings of the traffic"
        )
    return channel


@dataclass
class Traffic:
    """`habits` are yet to be drawn. `signals` follow the radio, and the `recorder` hears it all."""

    habits: dict[str, Any]
    signals: Channel
    recorder: Channel

    def draw(self, seeds: Seeds) -> Habits:
        return Habits(**drawer(self.habits, Habits)(seeds.fraction, {}))


def load_traffic(path: AnyPath | None = None) -> Traffic:
    """Read and check settings. What they do not give is as in `DEFAULTS`."""
    own = read_toml(path := Path(path or DEFAULTS))
    check_version(path, own.get("version"), FORMAT_VERSION)
    habits = read_toml(DEFAULTS) | own

    def channel(name: str) -> Channel:
        with naming(name):
            if not isinstance(stages := habits.pop(name), list):
                raise SettingError(f"write each stage under [[{name}]], or {name} = [] for none")
            return without_muting(Channel(stages, path.parent))

    with naming(path):
        signals, recorder = channel("signal").per_radio(), channel("recorder")
        del habits["version"]
        for values in extremes(habits):
            convert(values, Habits, path.parent)
    return Traffic(habits, signals, recorder)
