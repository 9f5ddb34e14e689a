"""Which outputs are a batch's own, and what each was made from. Lines are only added, so a kill loses one at most."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrframe.batch.cohort import KEPT, SKIPPED, Row
from lrframe.batch.job import Job
from lrframe.batch.scans import Scan
from lrframe.errors import InputError
from lrframe.io.atomic import make_folder, remove_leftovers
from lrframe.io.names import known_suffix, record_path
from lrframe.io.sidecars import SIDECAR_SUFFIXES
from lrframe.pipeline import Pipeline

_NAME = ".lrframe-batch.jsonl"


class Ledger:
    def __init__(self, job: Job) -> None:
        self._job, self._folder = job, Path(job.output)
        assert isinstance(job.pipeline, Pipeline)
        stages = job.pipeline.replace(description=None, record=None).to_toml()
        self._recipe = _digest([stages, job.set, job.dtype, job.phase_units, *filter(None, [job.noise_volumes])])
        self._entries: dict[str, dict[str, Any]] = {}
        self._owned: set[str] = set()
        self._pending: dict[str, dict[str, Any]] = {}
        self._read()

    def _read(self) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), (self._folder / _NAME).open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    self._note(json.loads(line))

    def _note(self, entry: dict[str, Any]) -> None:
        self._owned.update(entry.get("claims", ()))
        self._entries[entry["name"]] = entry

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the folder against another batch, and clear away what a killed one left."""
        make_folder(self._folder)
        try:
            self._file = (self._folder / _NAME).open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"{self._folder}: cannot be written: {error.strerror}") from error
        with self._file:
            self._lock()
            self._read()
            # A kill may have left half a line.
            self._file.write(b"\n")
            remove_leftovers(self._folder)
            yield
            remove_leftovers(self._folder)

    def _lock(self) -> None:
        # Windows has no such locks, and some network file systems refuse them.
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self._folder}: another batch is writing there") from None

    def finished_row(self, scan: Scan) -> Row | None:
        """Return the scan's row if its outputs are there and come from this input and this pipeline."""
        entry, stamp = self._entries.get(scan.name, {}), _stamp(scan.inputs)
        # A file whose times have changed may only have been copied.
        content = entry["content"] if entry.get("stamp") == stamp else _content(scan.inputs)
        self._pending[scan.name] = {"name": scan.name, "stamp": stamp, "content": content, "recipe": self._recipe}
        if "row" not in entry or (entry["content"], entry["recipe"]) != (content, self._recipe):
            return None
        if entry["row"]["status"] == SKIPPED:
            return Row(**entry["row"])
        sizes = entry["sizes"]
        is_whole = set(scan.all_outputs(self._job)) <= set(sizes)
        if is_whole and all(_size(self._folder / name) == size for name, size in sizes.items()):
            return dataclasses.replace(Row(**entry["row"]), status=KEPT)
        return None

    def foreign_output(self, scan: Scan) -> str | None:
        """Return the name of a file that is in the scan's way, and that no batch wrote as it now is."""
        sizes = self._entries.get(scan.name, {}).get("sizes", {})
        for name in (name for name in self._files(scan) if os.path.lexists(self._folder / name)):
            path = self._folder / name
            # An emptied file, or a series that has lost some files, is missing rather than someone's work.
            is_changed = name in sizes and path.is_file() and _size(path) not in (0, sizes[name])
            if is_changed or name not in self._owned:
                return name
        return None

    def begin(self, scan: Scan) -> None:
        self._add(self._pending[scan.name] | {"claims": self._files(scan)})

    def finish(self, scan: Scan, row: Row) -> None:
        sizes = {name: size for name in self._files(scan) if (size := _size(self._folder / name)) is not None}
        self._add(self._pending.pop(scan.name) | {"row": dataclasses.asdict(row), "sizes": sizes})

    def claim(self, names: list[str], overwrite: bool) -> None:
        for name in names:
            if name not in self._owned and os.path.lexists(self._folder / name) and not overwrite:
                raise InputError(f"{self._folder / name}: already exists; choose another folder, or pass --overwrite")
        self._add({"name": "", "claims": names})

    def _files(self, scan: Scan) -> list[str]:
        outputs = scan.outputs(self._job)
        names = list(outputs.values())
        for name in filter(None, map(outputs.get, ("image", "phase"))):
            names.append(record_path(Path(name)).as_posix())
            if suffix := known_suffix(Path(name)):
                names += [name[: -len(suffix)] + ending for ending in SIDECAR_SUFFIXES]
        return names + [name for echo in scan.echoes for name in self._files(echo)]

    def _add(self, entry: dict[str, Any]) -> None:
        self._owned.update(entry.get("claims", ()))
        try:
            self._file.write(json.dumps(entry).encode() + b"\n")
        except OSError as error:
            raise InputError(f"{self._folder}: cannot be written: {error.strerror}") from error


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _stamp(paths: list[Path]) -> str:
    return _digest(
        [(path.name, info.st_size, info.st_mtime_ns, info.st_ctime_ns) for path in paths for info in [path.stat()]]
    )


def _content(paths: list[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return _digest(digests)


def _size(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return sum(one.stat().st_size for one in path.iterdir()) if path.is_dir() else path.stat().st_size
    return None
