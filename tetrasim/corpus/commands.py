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

from tetrasim.corpus.vetting import vet
from tetrasim.errors import AudioError, CorpusError


class Command(NamedTuple):
    """A pipeline of argument lists or, if there are none, `text` for the shell."""

    text: str
    pipeline: tuple[tuple[str, ...], ...]
    files: tuple[str, ...]  # that it reads


_SHELL_SYNTAX = re.compile(r"""[;&<>$`\\(){}*?\[\]~#!\n]""")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")


def parse_command(text: str, locate: Callable[[str], str], allow_shell: bool) -> Command:
    """Check a command. Raises `CorpusError` if it needs a shell and has no consent."""
    files: list[str] = []
    bare = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), text)
    if not _SHELL_SYNTAX.search(bare) and not re.search("['\"\0]", bare) and "\0" not in text:
        cuts = [-1, *(bar.start() for bar in re.finditer(r"\|", bare)), len(text)]
        parts = (text[a + 1 : b] for a, b in itertools.pairwise(cuts))
        split = str.split if bare == text else shlex.split
        pipeline = [vet(split(part), locate, files, i > 0) for i, part in enumerate(parts)]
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
