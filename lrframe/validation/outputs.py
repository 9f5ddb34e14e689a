"""Run a suite, print its results, and write its tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lrframe.errors import located
from lrframe.io.atomic import check_writable, make_folder, written_together
from lrframe.pipeline.files import read_document
from lrframe.validation import Suite, load_suite, report, run_tasks, summarise, summary_tables, tasks_report
from lrframe.validation.crops import Crops
from lrframe.validation.kept_images import KeptImages
from lrframe.validation.run import outcomes_of
from lrframe.validation.suite import locate

_SCORE_FILES = (".csv", ".png", "-summary.csv", "-summary.md", "-summary.tex", "-crops.png")


def validate_suite(name_or_path: str, folder: Path, *, overwrite: bool, workers: int | None) -> bool:
    """Print the results, write the tables and figures, and tell whether every floor was reached."""
    path = locate(name_or_path)
    with located(path):
        document = read_document(path)
    if "classes" in document:
        return _validate_classes(document, path, folder, overwrite)
    if "restoration" in document:
        return _validate_restorations(document, path, folder, overwrite, workers)
    suite = load_suite(path)
    score_paths = _outputs(folder, suite.name, _SCORE_FILES, overwrite)
    count = sum(1 if image.is_real else len(suite.noises) for image in suite.images if image.tasks is not None)
    endings = ["-tasks.csv", "-curves.csv", *(f"-tasks-{number + 1}.png" for number in range(count))]
    task_paths = _outputs(folder, suite.name, endings, overwrite) if count else []
    kept = KeptImages(folder / f"{suite.name}-images", overwrite) if suite.options.keep_images else None
    passed = _score(suite, score_paths, kept, workers)
    is_measured = not task_paths or _measure_tasks(suite, task_paths, workers)
    return _verdict(passed, [*score_paths, *task_paths]) and is_measured


def _score(suite: Suite, paths: list[Path], kept: KeptImages | None, workers: int | None) -> list[bool]:
    scores, files, crops = [], [], Crops(suite)
    for outcome in outcomes_of(suite, workers=workers):
        if outcome.score.pipeline == suite.candidates[0].label:
            print(report.table_heading(suite, outcome.score))
        print(report.table_row(suite, outcome.score), flush=True)
        scores.append(outcome.score)
        crops.add(outcome)
        if kept is not None:
            files.append(kept.add(outcome))
    summaries = summarise(suite, scores)
    if suite.options.seeds > 1 or suite.options.baseline or any(summary.is_part for summary in summaries):
        print("\n" + summary_tables.as_text(suite, summaries), end="")
    with written_together() as create:
        table, plot, summary, markdown, latex, picture = map(create, paths)
        report.write_csv(suite, scores, files, table)
        report.draw(suite, summaries, {score.pipeline for score in scores if score.failures}, plot)
        summary_tables.write_csv(summaries, summary)
        markdown.write(summary_tables.as_markdown(suite, summaries).encode())
        latex.write(summary_tables.as_latex(suite, summaries).encode())
        crops.draw(picture)
    return [not score.failures for score in scores]


def _measure_tasks(suite: Suite, paths: list[Path], workers: int | None) -> bool:
    figures, curves, *plots = paths
    cases = []
    for case, plot in zip(run_tasks(suite, workers=workers), plots, strict=True):
        print(tasks_report.as_text(case), end="", flush=True)
        with written_together() as create:
            tasks_report.draw(case, create(plot))
        cases.append(case)
    with written_together() as create:
        tasks_report.write_figures(cases, create(figures))
        tasks_report.write_curves(cases, create(curves))
    return not any(case.failures for case in cases)


def _validate_classes(document: Mapping[str, Any], path: Path, folder: Path, overwrite: bool) -> bool:
    from lrframe.validation import classes, classes_report

    with located(path):
        sets = classes.labelled_sets(document, path.parent)
    table_path, picture_path = _outputs(folder, path.stem, (".csv", ".png"), overwrite)
    results = []
    for labelled in sets:
        print(classes_report.table_heading(labelled))
        for result in classes.compare_classifiers(labelled):
            print(classes_report.table_row(result), flush=True)
            results.append(result)
    with written_together() as create:
        classes_report.write_csv(results, create(table_path))
        classes_report.draw(results, create(picture_path))
    return _verdict([not result.failed for result in results], [table_path, picture_path])


def _validate_restorations(
    document: Mapping[str, Any], path: Path, folder: Path, overwrite: bool, workers: int | None
) -> bool:
    from lrframe.validation import restorations

    with located(path):
        cases = restorations.restorations_in(document, path.parent)
    table_path, picture_path = _outputs(folder, path.stem, (".csv", ".png"), overwrite)
    results = []
    for case in cases:
        results.append(restorations.compare(case, workers))
        print(results[-1], flush=True)
    with written_together() as create:
        restorations.write_csv(results, create(table_path))
        restorations.draw(results, create(picture_path))
    return _verdict([not result.failures for result in results], [table_path, picture_path])


def _outputs(folder: Path, name: str, endings: Sequence[str], overwrite: bool) -> list[Path]:
    make_folder(folder)
    paths = [folder / (name + ending) for ending in endings]
    for path in paths:
        check_writable(path, overwrite)
    return paths


def _verdict(passed: list[bool], paths: list[Path]) -> bool:
    print(f"\n{sum(passed)} of {len(passed)} results pass: they ran, and missed no floor.")
    print(f"Wrote {', '.join(path.name for path in paths)} in {paths[0].parent}.")
    return all(passed)
