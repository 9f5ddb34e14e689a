"""The outcome of a batch: a row for each scan, as a table and a page."""

import dataclasses
import io
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

import lrframe
from lrframe.batch.charts import MEASURES, charts_of
from lrframe.denoising.verdict import GOOD
from lrframe.io.tables import write_csv
from lrframe.report.html import render

DONE, KEPT, SKIPPED, FAILED, TO_DO = "done", "up to date", "skipped", "failed", "to do"
UNREADABLE = "unreadable"
TABLE, PAGE = "lrframe-batch.csv", "lrframe-batch.html"

_MOST_NAMED, _FEWEST_PEERS = 4, 4
# An outlier is this many robust standard deviations from its peers' median, and at least this factor.
_DEVIATIONS, _LEAST_FACTOR = 3.5, 1.3
_NORMAL_MAD = 1.4826


@dataclass(frozen=True)
class Row:
    input: str
    status: str
    output: str = ""
    kind: str = ""
    shape: str = ""
    model: str = ""
    sigma: float | None = None
    snr: float | None = None
    removed: float | None = None
    verdict: str = ""
    flags: str = ""
    """Why it deserves a look."""
    seconds: float | None = None
    report: str = ""
    note: str = ""
    files: str = ""
    """The source files, or the first and last of many."""
    modality: str = ""
    description: str = ""
    thumbnail: str = dataclasses.field(default="", repr=False)
    """A slice before and after, as a picture's data URL."""


def files_named(paths: list[Path], root: Path) -> str:
    names = [path.relative_to(root).as_posix() for path in paths]
    return ", ".join(names) if len(names) <= _MOST_NAMED else f"{names[0]} to {names[-1]} ({len(names)} files)"


@dataclass(frozen=True)
class Cohort:
    rows: list[Row]

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row.status == FAILED]

    def __str__(self) -> str:
        counts = Counter(row.status for row in self.rows) + Counter(flagged=sum(bool(row.flags) for row in self.rows))
        listed = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"{len(self.rows)} scan{'s' * (len(self.rows) != 1)}: {listed}."

    def with_flags(self) -> Cohort:
        flags = {row.input: [row.verdict] if row.verdict not in ("", GOOD) else [] for row in self.rows}
        for measure in MEASURES:
            kinds = defaultdict(list)
            for row in (row for row in self.rows if getattr(row, measure)):
                kinds[row.kind].append(row)
            for peers in (peers for peers in kinds.values() if len(peers) >= _FEWEST_PEERS):
                values = np.log([getattr(row, measure) for row in peers])
                offsets = values - np.median(values)
                limit = max(_DEVIATIONS * _NORMAL_MAD * np.median(np.abs(offsets)), np.log(_LEAST_FACTOR))
                for index in np.flatnonzero(np.abs(offsets) > limit):
                    flags[peers[index].input].append(
                        f"outlier: {measure} is {np.exp(offsets[index]):.2g} times the median"
                    )
        return Cohort([dataclasses.replace(row, flags="; ".join(flags[row.input])) for row in self.rows])

    def as_files(self, pipeline: str) -> dict[str, bytes]:
        """Return the table and the page, by name."""
        columns = [field.name for field in dataclasses.fields(Row) if field.name not in ("kind", "thumbnail")]
        rows = sorted(
            self.rows, key=lambda row: (row.status != FAILED, row.status not in (UNREADABLE, TO_DO), not row.flags)
        )
        page = render(
            "cohort.html",
            version=lrframe.__version__,
            summary=str(self),
            is_good=not any(row.flags or row.status in (FAILED, UNREADABLE, TO_DO) for row in self.rows),
            rows=rows,
            numbers={row.input: number for number, row in enumerate(rows, start=1)},
            charts=charts_of(self.rows),
            pipeline=pipeline,
            address=lambda name: quote(os.fsencode(name)),
        )
        table = io.BytesIO()
        write_csv(table, columns, ([getattr(row, name) for name in columns] for row in self.rows))
        return {TABLE: table.getvalue(), PAGE: page}
