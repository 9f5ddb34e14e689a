"""Run a suite from the command line."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrframe.errors import located
from lrframe.io.atomic import check_writable, make_folder, written_together
from lrframe.pipeline.files import read_document
from lrframe.validation import Score, load_suite, report, run_suite
from lrframe.validation.suite import locate


def validate_suite(name_or_path: str, folder: Path, *, overwrite: bool, workers: int | None) -> bool:
    """Print the table, write the CSV file and the picture, and tell whether every floor was reached."""
    path = locate(name_or_path)
    with located(path):
        document = read_document(path)
    if "classes" in document:
        return _validate_classes(document, path, folder, overwrite)
    suite = load_suite(path)
    table_path, picture_path = _outputs(folder, suite.name, overwrite)
    width = max(len("pipeline"), *(len(candidate.label) for candidate in suite.candidates))
    scores: list[Score] = []
    for score in run_suite(suite, workers=workers):
        if len(scores) % len(suite.candidates) == 0:
            print(report.table_heading(score, width))
        print(report.table_row(score, width), flush=True)
        scores.append(score)
    with written_together() as create:
        report.write_csv(scores, create(table_path))
        report.draw(scores, create(picture_path))
    return _verdict([not score.failures for score in scores], table_path, picture_path)


def _validate_classes(document: Mapping[str, Any], path: Path, folder: Path, overwrite: bool) -> bool:
    from lrframe.validation import classes, classes_report

    with located(path):
        sets = classes.labelled_sets(document, path.parent)
    table_path, picture_path = _outputs(folder, path.stem, overwrite)
    results = []
    for labelled in sets:
        print(classes_report.table_heading(labelled))
        for result in classes.compare_classifiers(labelled):
            print(classes_report.table_row(result), flush=True)
            results.append(result)
    with written_together() as create:
        classes_report.write_csv(results, create(table_path))
        classes_report.draw(results, create(picture_path))
    return _verdict([not result.failed for result in results], table_path, picture_path)


def _outputs(folder: Path, name: str, overwrite: bool) -> tuple[Path, Path]:
    make_folder(folder)
    paths = folder / f"{name}.csv", folder / f"{name}.png"
    for path in paths:
        check_writable(path, overwrite)
    return paths


def _verdict(passed: list[bool], table_path: Path, picture_path: Path) -> bool:
    print(f"\n{sum(passed)} of {len(passed)} results reach their floors. See {table_path} and {picture_path}.")
    return all(passed)
