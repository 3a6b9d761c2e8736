"""The usual forms of decoder commands, which only read their files and write to standard output."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from tetrasim.stages.sox import ARGUMENT, EFFECTS


class _Decoder(NamedTuple):
    """The words that a program may be given. A flag that takes a value has that value's pattern."""

    flags: str
    valued: dict[str, str]
    output: str  # what must be in the command for the output to go to standard output
    added: tuple[str, ...] = ()


_NUMBER = r"[\d.:]+k?"
_TYPES = "wav|wavpcm|flac|sph|nist|aiff?|au|mp3|ogg|vorbis|opus|gsm|amr-nb|raw"
_TYPES += "|[su](8|16|24|32)|f32|[sua][wlb]"
_FILTERS = r"((pan|volume|aresample|atempo|asetrate|channelmap|highpass|lowpass)=[\w.=|*+<:-]+,?)+"
_DECODERS = {
    "cat": _Decoder("", {}, ""),
    "flac": _Decoder(
        r"-[cdsF]+|--(decode|stdout|silent|totally-silent|(skip|until)=[\d.:]+)",
        {},
        r"^(?=.* (-\w*c|--stdout))(?=.* (-\w*d|--decode))",
    ),
    "sph2pipe": _Decoder(
        "-[pua]", {"-f": "wav|rif|sph|au|aif", "-c": "[12]", "-[ts]": _NUMBER}, ""
    ),
    "lame": _Decoder("--(decode|quiet|silent|mp3input)|-S", {}, " --decode .* -$"),
    "mpg123": _Decoder(
        "-[qm]|--(quiet|mono)", {"-w|--wav": "-", "-r|--rate": _NUMBER}, " (-w|--wav) - "
    ),
    "oggdec": _Decoder("-Q|--quiet", {"-o|--output": "-"}, " (-o|--output) -( |$)"),
    "opusdec": _Decoder(
        "--(quiet|force-wav|no-dither)", {"--rate": _NUMBER}, " -$", ("--no-dither",)
    ),
    "sox": _Decoder(
        rf"-[DRGqLBxmM]|-V\d?|-[rbcv]{_NUMBER}|-t({_TYPES})|--(no-dither|ignore-length|guard|norm)",
        {
            "-t|--type": _TYPES,
            "-[rbcv]|--(rate|bits|channels|vol(ume)?)": _NUMBER,
            "-e|--encoding": "[a-z-]+",
            "--endian": "little|big",
        },
        " -$",
        ("-R",),  # the same dither each time
    ),
    "ffmpeg": _Decoder(
        "-(y|vn|sn|dn|nostdin|nostats|hide_banner|bitexact)",
        {
            "-i": "(?s).*",
            "-(v|loglevel)": r"[\w+-]+",
            "-(ar|ac|ab|b:a|ss|t|to|threads|map_metadata)": "-?" + _NUMBER,
            "-f": "wav|flac|aiff|au|mp3|ogg|[su]16[lb]e|f32le|alaw|mulaw",
            "-(acodec|c:a|codec:a|sample_fmt)": r"pcm_\w+|flac|s16|s32|flt",
            "-(map|map_channel)": r"[\d.:a]+",
            "-(af|filter:a)": _FILTERS,
        },
        " (-|pipe:1?)$",
        ("-nostdin", "-protocol_whitelist", "file,pipe,fd"),
    ),
}
_SOX_EFFECTS = {
    *EFFECTS,
    "channels",
    "dither",
    "fade",
    "pad",
    "rate",
    "remix",
    "speed",
    "synth",
    "tempo",
    "trim",
} - {"fir"}
_NOT_A_FILE = re.compile(r"^[-|]|^[\w+.,-]{2,}:|\.(m3u8?|pls)$|^/(dev|proc)/|[*?\[]", re.IGNORECASE)
_STANDARD_INPUT, _STANDARD_OUTPUT = ("-", "pipe:", "pipe:0"), ("-", "pipe:", "pipe:1")


class _UnusualError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _UnusualError


def _arguments(decoder: _Decoder, words: list[str]) -> list[tuple[str, str | None]]:
    """Each word with its checked value, if it is a flag that takes one."""
    _require(re.search(decoder.output, " ".join(["", *words])))
    arguments, remaining = list[tuple[str, str | None]](), iter(words)
    for word in remaining:
        value = None
        if patterns := [v for flag, v in decoder.valued.items() if re.fullmatch(flag, word)]:
            value = next(remaining, "")
            _require(re.fullmatch(patterns[0], value))
        arguments.append((word, value))
    return arguments


def _is_flag(decoder: _Decoder, word: str) -> bool:
    return word in _STANDARD_OUTPUT or bool(word and re.fullmatch(decoder.flags, word))


class _Parser:
    """For one program of a pipeline. `files` are those that it reads."""

    def __init__(self, locate: Callable[[str], str], piped: bool) -> None:
        self._locate, self._piped = locate, piped
        self.files: list[str] = []

    def _file(self, word: str) -> str:
        _require(word and not _NOT_A_FILE.search(word))
        self.files.append(self._locate(word))
        _require(not _NOT_A_FILE.search(self.files[-1]))
        return self.files[-1]

    def _sox_effects(self, words: list[str]) -> list[str]:
        """What follows the output, which is the second dash if the first is the input."""
        dashes = [place for place, word in enumerate(words) if word == "-"]
        _require(dashes)
        output = dashes[1] if self._piped and len(dashes) > 1 else dashes[0]
        effects = words[output + 1 :]
        _require(not effects or effects[0] in _SOX_EFFECTS)
        _require(all(word in _SOX_EFFECTS or ARGUMENT.fullmatch(word) for word in effects))
        return effects

    def sox(self, words: list[str]) -> list[str]:
        decoder, effects, vetted = _DECODERS["sox"], self._sox_effects(words), []
        for word, value in _arguments(decoder, words[: len(words) - len(effects)]):
            if value is not None:
                vetted += [word, value]
            elif _is_flag(decoder, word) or (word in ("-n", "--null") and not self.files):
                vetted.append(word)
            else:
                _require(not word.isalpha())  # an effect would make the word before it the output
                vetted.append(self._file(word))
        return vetted + effects

    def ffmpeg(self, words: list[str]) -> list[str]:
        decoder, vetted = _DECODERS["ffmpeg"], []
        for word, value in _arguments(decoder, words):
            if value is None:
                _require(_is_flag(decoder, word))  # any other word would be an output
                vetted.append(word)
            elif word == "-i" and not (self._piped and value in _STANDARD_INPUT):
                vetted += [word, self._file(value)]
            else:
                vetted += [word, value]
        return vetted

    def with_one_input(self, name: str, words: list[str]) -> list[str]:
        decoder, vetted = _DECODERS[name], []
        for word, value in _arguments(decoder, words):
            if value is not None:
                vetted += [word, value]
            else:
                vetted.append(word if _is_flag(decoder, word) else self._file(word))
        dashes = words.count("-") if name == "sph2pipe" else 0
        reads_pipe = self._piped and "-" in words[:-1] and name != "flac"
        _require(len(self.files) + dashes + reads_pipe <= 1)  # a second would be an output
        return vetted


def vet(
    words: list[str], locate: Callable[[str], str], files: list[str], piped: bool
) -> tuple[str, ...] | None:
    """The arguments to run, with whole paths, or None if this is not a usual form.

    The files that it reads are added to `files`.
    """
    name, *rest = words or [""]
    name = os.path.basename(name)  # it is taken from PATH, wherever the listing has it
    parser = _Parser(locate, piped)
    try:
        _require(name in _DECODERS)
        own = {"sox": parser.sox, "ffmpeg": parser.ffmpeg}.get(name)
        vetted = own(rest) if own else parser.with_one_input(name, rest)
    except _UnusualError:
        return None
    files += parser.files
    return (name, *_DECODERS[name].added, *vetted)
