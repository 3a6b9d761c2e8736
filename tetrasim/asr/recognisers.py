"""Every kind of recogniser behind one interface. A new kind is a module and a line in `JUDGES`."""

import inspect
import json
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.asr.jobs import Work
from tetrasim.errors import FormatError, SettingError
from tetrasim.settings.names import load_object
from tetrasim.storage.files import digest_files
from tetrasim.storage.text import read_text


class Kind(NamedTuple):
    """The classes of a kind of pretrained model. The judge takes a name, and its options as keywords."""

    judge: str
    learner: str
    takes_lm: bool = False


# By the prefix of their names.
JUDGES = {
    "ctc": Kind("asr.ctc:CtcRecogniser", "asr.adapt.ctc:CtcLearner", takes_lm=True),
    "whisper": Kind("asr.whisper:Whisper", "asr.adapt.whisper:WhisperLearner"),
}
CONFIG, RECORD = "config.json", "adaptation.json"  # in a model's folder
_MOST_CONFIG_BYTES = 16 << 20


def judge_kind(model: str) -> tuple[str, str] | None:
    """The kind and the name of a pretrained model, or None for a file of our own recogniser."""
    prefix, colon, name = model.partition(":")
    if colon and prefix.lower() in JUDGES:
        return prefix.lower(), name
    if not Path(model).is_dir():
        return None
    if not (config := Path(model, CONFIG)).exists():
        if Path(model, RECORD).exists():
            raise SettingError(f"{model}: its training is not finished; run `asr adapt` again")
        raise SettingError(f"{model}: not a pretrained model's folder; MODEL comes before SOURCE")
    try:
        is_whisper = json.loads(read_text(config, _MOST_CONFIG_BYTES))["model_type"] == "whisper"
    except (json.JSONDecodeError, KeyError, TypeError):
        raise FormatError(f"{config}: does not say the model_type") from None
    return "whisper" if is_whisper else "ctc", model


def weights_key(name: str) -> str:
    """A model's name on Hugging Face, or a hash of its folder's files."""
    files = sorted(filter(Path.is_file, Path(name).glob("*")))
    return digest_files(files) if files else name


def open_judge(kind: str, name: str, **options: Any) -> Work:
    """What turns a batch of utterances into their ids and words. Options that are None are not given."""
    judge = load_object(JUDGES[kind].judge)
    given = {option: value for option, value in options.items() if value is not None}
    if foreign := given.keys() - inspect.signature(judge).parameters.keys():
        raise SettingError(f"--{min(foreign).replace('_', '-')}: does not apply to {judge.kind}")
    return judge(name, **given)
