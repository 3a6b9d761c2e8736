"""The commands that listings name as sources, such as Kaldi's ``flac -cds a.flac |``.

A listing is data and may come from anyone. The usual forms of well-known decoders, which read
local files and write to standard output, run without a shell. Every other command needs consent.
"""

import functools
import itertools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, NamedTuple

from tetrasim.errors import AudioError, CorpusError
from tetrasim.stages.sox import ARGUMENT, EFFECTS


class Command(NamedTuple):
    """A pipeline of argument lists or, if there are none, `text` for the shell."""

    text: str
    pipeline: tuple[tuple[str, ...], ...]
    files: tuple[str, ...]  # that it reads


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
_SHELL_SYNTAX = re.compile(r"""[;&<>$`\\(){}*?\[\]~#!\n]""")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")


def _vet(
    words: list[str], locate: Callable[[str], str], files: list[str], piped: bool
) -> tuple[str, ...] | None:
    """The arguments to run, with whole paths, or None if this is not a usual form."""
    name, *rest = words or [""]
    name, effects = os.path.basename(name), []  # it is taken from PATH, wherever the listing has it
    if (decoder := _DECODERS.get(name)) is None:
        return None
    if name == "sox" and "-" in rest:
        end = rest.index("-") + 1
        end = rest.index("-", end) + 1 if piped and "-" in rest[end:] else end
        rest, effects = rest[:end], rest[end:]
        if effects and effects[0] not in _SOX_EFFECTS:
            return None
        if not all(word in _SOX_EFFECTS or ARGUMENT.fullmatch(word) for word in effects):
            return None
    if not re.search(decoder.output, " ".join(["", *rest])):
        return None

    vetted, inputs, remaining = [name, *decoder.added], 0, iter(rest)
    for word in remaining:
        pattern = next((v for flag, v in decoder.valued.items() if re.fullmatch(flag, word)), None)
        if pattern:
            vetted += [word, next(remaining, "")]
            if not re.fullmatch(pattern, vetted[-1]):
                return None
        elif word in ("-", "pipe:", "pipe:1") or (word and re.fullmatch(decoder.flags, word)):
            inputs += name == "sph2pipe" and word == "-"
            vetted.append(word)
        elif name == "sox" and word in ("-n", "--null") and not inputs:
            vetted.append(word)
        elif name == "ffmpeg" and word != "-i":
            return None  # any other word would be an output
        else:
            if name == "ffmpeg":
                vetted.append(word)
                word = next(remaining, "")
            if piped and word in ("-", "pipe:", "pipe:0"):
                vetted.append(word)
                continue
            inputs += 1
            if name == "sox" and word.isalpha():
                return None  # an effect, which makes the word before it the output
            if not word or _NOT_A_FILE.search(word) or _NOT_A_FILE.search(locate(word)):
                return None
            files.append(locate(word))
            vetted.append(files[-1])
    if (
        name not in ("sox", "ffmpeg")
        and inputs + (piped and "-" in rest[:-1] and name != "flac") > 1
    ):
        return None  # the second would be an output
    return (*vetted, *effects)


def parse_command(text: str, locate: Callable[[str], str], allow_shell: bool) -> Command:
    """Check a command. Raises `CorpusError` if it needs a shell and has no consent."""
    files: list[str] = []
    bare = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), text)
    if not _SHELL_SYNTAX.search(bare) and not re.search("['\"\0]", bare) and "\0" not in text:
        cuts = [-1, *(bar.start() for bar in re.finditer(r"\|", bare)), len(text)]
        parts = (text[a + 1 : b] for a, b in itertools.pairwise(cuts))
        split = str.split if bare == text else shlex.split
        pipeline = [_vet(split(part), locate, files, i > 0) for i, part in enumerate(parts)]
        command = Command(text, tuple(filter(None, pipeline)), tuple(files))
        ready = all(_installed(words[0]) for words in command.pipeline)
        ready = ready or bool(plain_file(command) and not os.path.isfile(text.split()[0]))
        # With consent, the shell may find a decoder that is only where the listing says.
        if all(pipeline) and (ready or not allow_shell):
            return command
    if not allow_shell:
        raise CorpusError(f"`{text}` is not a usual decoder command; to run it, give --allow-shell")
    words = (word.strip("'\"") for word in text.split())
    return Command(text, (), tuple(map(os.path.abspath, filter(os.path.isfile, words))))


@functools.cache
def _installed(program: str) -> bool:
    return shutil.which(program) is not None


def plain_file(command: Command) -> tuple[str, int | None] | None:
    """The file and its channel, if the command only decodes what we can read ourselves."""
    if len(command.pipeline) != 1 or len(command.files) != 1:
        return None
    name, *words = command.pipeline[0]
    if name not in ("flac", "sph2pipe", "cat") or any(
        re.match("-[tua]$|--skip|--until", w) for w in words
    ):
        return None
    if name == "sph2pipe" and "-s" in words:
        return None
    channel = (
        int(words[words.index("-c") + 1]) - 1 if name == "sph2pipe" and "-c" in words else None
    )
    return command.files[0], channel


@contextmanager
def output_of(command: Command) -> Iterator[BinaryIO]:
    """Run a command, and give what it wrote as a temporary file."""
    shell = ("bash", "-o", "pipefail", "-c", command.text)
    with ExitStack() as stack:
        output: BinaryIO | None = None
        for words in command.pipeline or [shell]:
            source = output
            output = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            try:
                finished = subprocess.run(
                    words, stdin=source or subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
                )
            except FileNotFoundError:
                raise AudioError(
                    f"`{command.text}`: {words[0]} is not on PATH; install it"
                ) from None
            if finished.returncode:
                said = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise AudioError(
                    f"`{command.text}` failed with status {finished.returncode}: {said}"
                )
            output.seek(0)
        assert output
        yield output
