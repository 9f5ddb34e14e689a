"""Run a suite from the command line."""

from pathlib import Path

from lrframe.io.atomic import check_writable, make_folder, written_together
from lrframe.validation import Score, load_suite, report, run_suite


def validate_suite(name_or_path: str, folder: Path, *, overwrite: bool, workers: int | None) -> bool:
    """Print the table, write the CSV file and the picture, and tell whether every floor was reached."""
    suite = load_suite(name_or_path)
    make_folder(folder)
    table_path, picture_path = folder / f"{suite.name}.csv", folder / f"{suite.name}.png"
    for path in (table_path, picture_path):
        check_writable(path, overwrite)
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
    failed = sum(bool(score.failures) for score in scores)
    print(f"\n{len(scores) - failed} of {len(scores)} results reach their floors. See {table_path} and {picture_path}.")
    return failed == 0
