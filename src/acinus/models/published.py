"""Models on huggingface.co. Only the card and the weights that it names are ever downloaded."""

import logging
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from acinus.errors import ModelError
from acinus.models.card import CARD_FILE, read_card
from acinus.models.hub import hub_client

log = logging.getLogger("acinus.models")
_ID = re.compile(
    r"(?P<marked>hf:)?(?P<id>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\w[\w.-]*))?", re.ASCII
)


def is_hub_id(name: object) -> bool:
    """Without `hf:`, `runs/typo` is a mistyped folder wherever `runs` exists, and is not sent."""
    found = _ID.fullmatch(name) if isinstance(name, str) else None
    return bool(found and (found["marked"] or not os.path.lexists(found["owner"])))


def published_folder(name: str, *, update: bool = False) -> Path:
    """The copy in the hub's cache. A lab's model must not change by itself, so only `update`
    asks for a newer one."""
    found = _ID.fullmatch(name)
    assert found
    download = partial(hub_client().hf_hub_download, found["id"])

    def fetch(file: str, revision: str | None, *, anew: bool = False) -> Path:
        if not anew:
            with suppress(OSError, ValueError):
                return Path(download(file, revision=revision, local_files_only=True))
        log.warning(f"Downloading {file} of {found['id']} from Hugging Face.")
        try:
            # Unless forced, the client answers from its cache when the hub cannot be reached.
            return Path(download(file, revision=revision, force_download=anew))
        except Exception as error:  # from the hub client or its HTTP library
            raise ModelError(_refusal(name, file, error)) from error

    card = fetch(CARD_FILE, found["revision"], anew=update)
    for file in read_card(card).files:
        fetch(file, card.parent.name)  # the card's own commit
    return card.parent


def _refusal(name: str, file: str, error: Exception) -> str:
    from huggingface_hub import errors

    cause = "the hub cannot be reached"
    if isinstance(error, errors.RepositoryNotFoundError):
        cause = "there is no such repository, or it needs access and HF_TOKEN"
    elif isinstance(error, errors.RevisionNotFoundError):
        cause = "there is no such revision"
    elif isinstance(error, errors.EntryNotFoundError) and hasattr(error, "response"):
        cause = f"it has no {file}, so it is not a whole Acinus model"
    elif not isinstance(error.__cause__ or error, errors.OfflineModeIsEnabled):
        cause = (str(error.__cause__ or error).strip() or cause).splitlines()[0].rstrip(".")
    return f"{name} is not a folder here, and cannot be downloaded from Hugging Face: {cause}."
