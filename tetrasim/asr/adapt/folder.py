"""The folder of an adaptation. It is taken for a model only once the model in it is whole."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from tetrasim.asr.recognisers import CONFIG, RECORD
from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.errors import FormatError, OutputError
from tetrasim.storage.files import write_bytes
from tetrasim.storage.text import read_text
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
_MOST_RECORD_BYTES = 16 << 20


class ModelFolder:
    """`record` has the `job` that was begun in it and, at the end, its `results`."""

    def __init__(self, path: Path) -> None:
        self.path, self._work = path, path / STATE_FOLDER
        self.state, self.scratch = self._work / "training.safetensors", self._work / "scratch"
        self.record: dict[str, Any] = {}
        if (path / RECORD).exists():
            self._read()
        elif path.exists() and (not path.is_dir() or {*os.listdir(path)} - {STATE_FOLDER}):
            raise OutputError(
                f"{path}: is not empty, and `asr adapt` did not make it; name another"
            )

    def _read(self) -> None:
        try:
            self.record = json.loads(read_text(self.path / RECORD, _MOST_RECORD_BYTES))
            check_version(self.path / RECORD, self.record.get("version"), FORMAT_VERSION)
            self.record["job"] = dict(self.record["job"])
        except (json.JSONDecodeError, AttributeError, KeyError, TypeError):
            raise FormatError(f"{self.path / RECORD}: is damaged; name another folder") from None

    def _write(self, **facts: Any) -> None:
        self.record |= {"version": FORMAT_VERSION} | json.loads(json.dumps(facts))
        write_bytes(self.path / RECORD, json.dumps(self.record, indent=1).encode())

    @property
    def is_finished(self) -> bool:
        return "results" in self.record and (self.path / CONFIG).exists()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out, and have an empty `scratch` folder meanwhile."""
        self._work.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._work / "lock").acquire(timeout=0)
        except filelock.Timeout:
            raise OutputError(f"{self.path}: another run is training there") from None
        with lock:
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch)

    def begin(self, job: dict[str, Any]) -> None:
        """Refuse to mix this job with another that has come some way."""
        before, job = self.record.get("job", job), json.loads(json.dumps(job))
        changed = [name for name in job if before.get(name) != job[name]]
        if changed and (self.state.exists() or "results" in self.record):
            raise OutputError(
                f"{self.path}: was trained with other settings ({', '.join(changed)}); "
                "name another folder"
            )
        if not self.is_finished:
            self._write(job=job)

    def finish(self, save: Callable[[Path], None], results: dict[str, Any]) -> None:
        """Move the model in, with the file that marks it as one last."""
        save(staged := self.scratch / "model")
        self._write(results=results)
        for file in sorted(staged.iterdir(), key=lambda file: file.name == CONFIG):
            os.replace(file, self.path / file.name)
        self.state.unlink()
