"""Lay out the cohort page's dot plots: one for each modality, with a line for each scan. Lengths are in pixels."""

import math
import re
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lrframe.batch.cohort import Row

MEASURES = {"sigma": "Noise level", "snr": "Signal to noise", "removed": "Share of the noise removed"}
_LINE_HEIGHT, _MOST_LABELS, _LONGEST_LABEL = 16, 30, 50
_BIDS_NAME = re.compile(r"(?:^|/)(sub-[^/]*_([A-Za-z0-9]+))\.[^/]*$")


class Line(NamedTuple):
    row: Row
    y: float
    label: str
    label_y: float | None


class Axis(NamedTuple):
    measure: str
    title: str
    ticks: list[float]


class Chart(NamedTuple):
    title: str
    height: int
    lines: list[Line]
    axes: list[Axis]


def charts_of(rows: list[Row]) -> list[Chart]:
    """MR has no units, so each BIDS suffix counts as a modality of its own."""
    groups = defaultdict(list)
    for row in (row for row in rows if row.sigma):
        named = _BIDS_NAME.search(row.input)
        groups[f"{row.modality} {named[2] if named else ''}".strip() or "No stated modality"].append(row)
    return [_chart(title, groups[title]) for title in sorted(groups)]


def _chart(title: str, rows: list[Row]) -> Chart:
    height = _LINE_HEIGHT * min(len(rows), _MOST_LABELS)
    places = [round((index + 0.5) * height / len(rows), 1) for index in range(len(rows))]
    # Where there is no room for every name, the flagged scans get theirs.
    labelled = [index for index, row in enumerate(rows) if row.flags or len(rows) <= _MOST_LABELS][:_MOST_LABELS]
    label_places, lowest = {}, _LINE_HEIGHT / 2
    for count, index in enumerate(labelled):
        label_places[index] = min(max(places[index], lowest), height - _LINE_HEIGHT * (len(labelled) - count - 0.5))
        lowest = label_places[index] + _LINE_HEIGHT
    lines = [Line(row, places[index], _label(row), label_places.get(index)) for index, row in enumerate(rows)]
    tops = {measure: max(getattr(row, measure) or 0 for row in rows) for measure in MEASURES}
    return Chart(title, height, lines, [Axis(key, MEASURES[key], _ticks(top)) for key, top in tops.items() if top > 0])


def _label(row: Row) -> str:
    name = named[1] if (named := _BIDS_NAME.search(row.input)) else row.input
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[-half:]}"


def _ticks(top: float) -> list[float]:
    """Return up to six round values from zero to at least `top`."""
    power = 10.0 ** math.floor(math.log10(top / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if 5 * power * factor >= top)
    return [step * count for count in range(math.ceil(top / step) + 1)]
