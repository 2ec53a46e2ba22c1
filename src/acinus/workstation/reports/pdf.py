"""A report as a PDF. Its words reach Typst as data, so none of them can be markup."""

import re
from functools import cache
from pathlib import Path

import typst

from acinus.workstation.refusals import ConflictError
from acinus.workstation.reports.content import Issue
from acinus.workstation.reports.wording import worded
from acinus.workstation.store.schema import now


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def pdf_of(issue: Issue) -> bytes:
    """PDF/A, which refuses a letter that no font has, where a plain PDF would show a box."""
    signature = issue.report.signature
    try:
        pdf = typst.compile(
            Path(__file__).with_name("report.typ").read_bytes(),
            font_paths=_fonts(),
            sys_inputs={"report": worded(issue).model_dump_json()},
            pdf_standards=["a-2b"],
            timestamp=int((signature.at if signature else now()).timestamp()),
        )
    except typst.TypstError as error:
        if not (letters := re.search(r'the text `"(.+?)"`', error.message)):
            raise
        raise ConflictError(
            f"No font on the server can show {letters[1]!r}. Install one, such as Noto, and "
            "restart; or print the report's page from the browser."
        ) from error
    assert isinstance(pdf, bytes)
    return pdf
