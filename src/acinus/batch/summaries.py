"""The tables that sum a batch up: `results.csv`, and `cases.csv` where the slides have cases."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acinus.analysis.result import Analysis
from acinus.batch.cases import group_cases
from acinus.batch.jobs import Job, Plan
from acinus.errors import UsageError
from acinus.result_files import ANALYSIS_FILE, CASES_FILE, RESULTS_FILE
from acinus.slides.stain import is_other_stain
from acinus.tables import check_replaceable, write_table


def clear_tables(out: Path, plan: Plan) -> None:
    """An unfinished batch must not show an earlier one's tables."""
    _check_free(out / RESULTS_FILE, ["path", "status", "gleason_score"], plan)
    (out / RESULTS_FILE).unlink(missing_ok=True)
    with suppress(UsageError):  # somebody else's file, which stays
        _check_cases_free(out, plan)
        (out / CASES_FILE).unlink(missing_ok=True)


def write_results(out: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_table(out / RESULTS_FILE, [*max(rows, key=len)], rows)


def write_cases(out: Path, plan: Plan) -> list[dict[str, Any]]:
    """Raises UsageError where the cases are in doubt. As in the workstation, only H&E counts."""
    if not (cases := group_cases(plan.filed)):
        return []
    from acinus.export.cases_table import case_row  # loads the image libraries

    def analyses(jobs: Sequence[Job]) -> list[Analysis]:
        counted = (job for job in jobs if not is_other_stain(job.stain))
        return [Analysis.load(out / job.folder_name / ANALYSIS_FILE) for job in counted]

    _check_cases_free(out, plan)
    rows = [
        case_row(case, {name: analyses(jobs) for name, jobs in specimens.items()})
        for case, specimens in cases.items()
    ]
    write_table(out / CASES_FILE, [*rows[0]], rows)
    return rows


def _check_cases_free(out: Path, plan: Plan) -> None:
    _check_free(out / CASES_FILE, ["case", "status", "highest_score"], plan)


def _check_free(table: Path, columns: Sequence[str], plan: Plan) -> None:
    check_replaceable(table, columns, rb".*")
    if table.exists() and any(map(table.samefile, plan.tables)):
        raise UsageError(f"{table} is an input and would be overwritten: choose another --out.")
