"""The options that fetch a published memory."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import BeforeValidator

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.spelling import unquoted
from rpent_nb.config.types import Folded, OptionInfo
from rpent_nb.errors import short_repr

_WORD = r"\w[\w.-]{0,95}"
_DATASET = re.compile(
    r"(?:(?:https://)?(?:www\.)?(?:huggingface\.co|hf\.co)/datasets/|hf://datasets/)?"
    rf"(?P<id>{_WORD}/{_WORD})(?:(?:@|/tree/)(?P<revision>{_WORD}(?:/{_WORD}){{0,8}}))?/?",
    re.ASCII | re.IGNORECASE,
)


def _dataset_and_revision(given: Any) -> str:
    """Normalize a dataset's id or URL to `owner/name`, with any `@revision`."""
    text = unquote(unquoted(str(given)))
    if not (found := _DATASET.fullmatch(text)):
        may_hold_a_key = re.search(r"\?|(?:^|//)[^/]*@", text)
        raise ValueError(
            f"{'that' if may_hold_a_key else short_repr(text)} is no Hugging Face dataset. Give "
            "OWNER/NAME or https://huggingface.co/datasets/OWNER/NAME, with an optional @REVISION"
        )
    return f"{found['id']}@{found['revision']}" if found["revision"] else found["id"]


class HubFields(OptionFields):
    """The options that fetch a published memory."""

    memory_profile: Annotated[Literal["hf", "local"] | None, Folded] = None
    """`hf` reads a published memory. `local` reads `--memory-dir`, by default `memory/ROBOT`."""
    memory_repo: Annotated[
        Annotated[str, BeforeValidator(_dataset_and_revision)] | None,
        OptionInfo(refers_to="address"),
    ] = None
    """Its Hugging Face dataset, `ID[@REVISION]` or a URL: $RPENT_MEMORY_HF_REPO, else RPent's."""
    memory_version: str | None = None
    """Its version, such as `GPT_5.5_xhigh`. By default `auto`: the one made with your model."""
