"""Templates, and the few things that all of them may use."""

import json
import operator
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acinus.clinical.findings import Finding
from acinus.clinical.gleason import SCORES, parse_score
from acinus.version import __version__
from acinus.wording import count, some
from acinus.workstation.accounts.actor import Actor, Role
from acinus.workstation.accounts.passwords import MIN_LENGTH
from acinus.workstation.cases.diagnosis import CATEGORY_NAMES, FINDING_NAMES
from acinus.workstation.cases.totals import extent_of, lacks_cores
from acinus.workstation.quality.agreement import FIGURES
from acinus.workstation.reports.wording import diagnosis_lines
from acinus.workstation.store.schema import BUSY
from acinus.workstation.viewer.layers import REGION_STYLES
from acinus.workstation.web.site import csrf_token, login_of


def _when(moment: datetime | str) -> str:
    """In the server's time zone."""
    if isinstance(moment, datetime):
        return f"{moment.astimezone():%Y-%m-%d %H:%M}"
    try:
        return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}"
    except ValueError:  # an audit entry that was tampered with must still show
        return moment


def _details(text: str) -> str:
    """An audit entry's, for reading. Whatever was put there by hand shows as it is."""
    try:
        return "; ".join(f"{name}: {_value(name, own)}" for name, own in json.loads(text).items())
    except ValueError, AttributeError, KeyError:
        return text


def _value(name: str, value: Any) -> str:
    if name in ("sha256", "model") and re.fullmatch(r"[0-9a-f]{64}", str(value)):
        return value[:12]
    if isinstance(value, dict):
        return " → ".join(_value(name, value[side]) for side in ("old", "new"))
    return (
        some(value) if isinstance(value, list) else "(none)" if value in (None, "") else str(value)
    )


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "when": _when,
    "details": _details,
    "merged": operator.or_,
    "number": lambda n: "" if n is None else f"{n:g}",
}
_TEMPLATES.globals |= {
    "BUSY": BUSY,
    "CATEGORY_NAMES": CATEGORY_NAMES,
    "FIGURES": FIGURES,
    "FINDING_NAMES": FINDING_NAMES,
    "FINDING_STATES": list(Finding),
    "MIN_PASSWORD": MIN_LENGTH,
    "REGION_STYLES": REGION_STYLES,
    "ROLES": list(Role),
    "SCORES": SCORES,
    "VERSION": __version__,
    "count": count,
    "lacks_cores": lacks_cores,
    "lines_of": lambda diagnosis: list(diagnosis_lines(diagnosis, extent_of(diagnosis))),
    "parse_score": parse_score,
}


def render(
    request: Request, template: str, me: Actor | None = None, status: int = 200, /, **shown: Any
) -> HTMLResponse:
    csrf = csrf_token(login_of(request)) if me else ""
    page = _TEMPLATES.get_template(template)
    return HTMLResponse(
        page.render(me=me, csrf=csrf, url=request.url, status=status, **shown), status
    )
