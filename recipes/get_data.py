"""Lay out the public corpora that the recipes need: python recipes/get_data.py FOLDER [options]."""

import argparse
import hashlib
import json
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import soundfile

# Each archive, the files in it that count, and the SHA-256 of their names and contents. The
# contents are checked because GitHub does not promise the same archive twice.
SOURCES = {
    "an4": (
        "https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz",
        ("LICENSE", "etc/an4*", "wav/*/*/*.wav"),
        "ce8bb39ff0c842a289e37df85fce088859e87e904ace4b99bd2d9468c110b0ad",
    ),
    "fsdd": (
        "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/"
        "26eb9aaf76e81b692f806f9140c2d2777410d7a1.tar.gz",
        ("recordings/*.wav",),
        "4002365f6368cc1ce7a82f458466ae62be97fd2fb750b39c1a11fc0dbc436eaf",
    ),
}
DIGITS = ["ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE"]
FSDD_TEST_SPEAKERS = ("lucas", "theo")


def checksum(root: Path, patterns: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for name in sorted(
        path.relative_to(root).as_posix() for p in patterns for path in root.glob(p)
    ):
        digest.update(name.encode() + hashlib.sha256((root / name).read_bytes()).digest())
    return digest.hexdigest()


def obtain(name: str, source: str | None, scratch: Path) -> Path:
    """A checked copy of a corpus, from a folder, an archive or a URL."""
    url, patterns, expected = SOURCES[name]
    root = Path(source := source or url)
    if "://" in source:
        print(f"Downloading {source}", file=sys.stderr)
        with (
            urllib.request.urlopen(source, timeout=60) as response,
            open(root := scratch / f"{name}.tar", "wb") as file,
        ):
            shutil.copyfileobj(response, file)
    if not root.is_dir():
        with tarfile.open(root) as archive:
            archive.extractall(scratch / name, filter="data")
        root = next((scratch / name).iterdir())
    if checksum(root, patterns) != expected:
        raise ValueError(f"{source}: the checksum is not that of {name}")
    return root


def entry(source: Path, folder: Path, path: str, text: str, speaker: str) -> dict:
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, folder / path)
    return {
        "audio_filepath": path,
        "duration": soundfile.info(source).duration,
        "text": text,
        "speaker": speaker,
    }


def write_manifest(path: Path, rows: list[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_text("".join(json.dumps(row) + "\n" for row in rows))
    path.with_suffix(".partial").replace(path)


def lay_out_an4(root: Path, data: Path) -> None:
    (data / "an4").mkdir(parents=True, exist_ok=True)
    for name in ("LICENSE", "etc/an4.dic", "etc/an4.lm"):
        shutil.copy(root / name, data / "an4")
    audio = {path.stem: path for path in root.glob("wav/*/*/*.wav")}
    for part in ("test", "train"):
        rows = []
        for line in (root / "etc" / f"an4_{part}.transcription").read_text().splitlines():
            *words, name = (word.strip("()") for word in line.split() if not word.startswith("<"))
            speaker = audio[name].parent.name
            rows.append(
                entry(
                    audio[name],
                    data / "an4",
                    f"{part}/{speaker}/{name}.wav",
                    " ".join(words),
                    speaker,
                )
            )
        digits = [row for row in rows if set(row["text"].split()) <= {*DIGITS, "OH"}]
        moved = [row | {"audio_filepath": f"../an4/{row['audio_filepath']}"} for row in digits]
        write_manifest(data / "digits" / f"an4-digits-{part}.jsonl", moved)
        write_manifest(data / "an4" / f"{part}.jsonl", rows)


def lay_out_fsdd(root: Path, data: Path) -> None:
    rows = []
    for path in sorted(root.glob("recordings/*.wav")):
        digit, speaker, _ = path.stem.split("_")
        rows.append(
            entry(path, data / "digits", f"fsdd/{speaker}/{path.name}", DIGITS[int(digit)], speaker)
        )
    for part in ("test", "train"):
        own = [row for row in rows if (row["speaker"] in FSDD_TEST_SPEAKERS) == (part == "test")]
        write_manifest(data / "digits" / f"fsdd-{part}.jsonl", own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name in SOURCES:
        parser.add_argument(f"--{name}", help="a checkout, an archive or a URL to use instead")
    options = parser.parse_args()
    steps = [
        ("an4", "an4/train.jsonl", lay_out_an4),
        ("fsdd", "digits/fsdd-train.jsonl", lay_out_fsdd),
    ]
    for name, last_written, lay_out in steps:
        if not (options.folder / last_written).exists():
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    lay_out(obtain(name, getattr(options, name), Path(scratch)), options.folder)
            except (OSError, ValueError, EOFError, tarfile.TarError) as error:
                sys.exit(f"error: cannot get {name}: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
