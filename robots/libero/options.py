"""The options of `--robot libero`."""

import os
import warnings
from typing import Annotated, Literal

from rpent_nb.config.types import Folded, OptionInfo
from rpent_nb.errors import UsageError, unknown_name_message
from rpent_nb.robots.libero import catalog
from rpent_nb.robots.rpent_server.options import EndpointOptions
from rpent_nb.robots.tools.direct_action import DirectActionOptions

_VARIABLE = "LIBERO_TYPE"
_INSTALLED = ("standard", "pro")
_UNRECORDED = OptionInfo("episode", recorded=False)  # The suite says which variant it is of.


class LiberoOptions(DirectActionOptions, EndpointOptions):
    """Which LIBERO is meant, and where its server is, if it has one."""

    # `check_variant` reads the variable, so that it can't keep a saved run from opening.
    libero_type: Annotated[Literal["standard", "pro", "plus"] | None, Folded, _UNRECORDED] = None
    """The variant that the suite must be in: `standard`, or `pro`, which has those suites too.
    `plus` is not installed. Default: $LIBERO_TYPE."""


def check_variant(given: str | None, suite: str | None) -> None:
    """Check that the LIBERO variant that was asked for is installed, and warn if it lacks a suite.

    Args:
        given: The value of `libero_type`. If it is None, the environment's is checked.
        suite: The suite's name, if there is one.

    Raises:
        UsageError: If the variant is LIBERO-Plus, or is unknown.
    """
    variant = given or os.environ.get(_VARIABLE, "").strip().lower() or "pro"
    source = "--libero-type" if given else _VARIABLE
    if variant == "plus":
        raise UsageError(
            f"{source} is plus, but LIBERO-Plus is not installed here. Choose from: "
            f"{', '.join(_INSTALLED)}. To vary cameras, light or objects, use --perturb."
        )
    if variant not in _INSTALLED:
        raise UsageError(unknown_name_message(source, variant, _INSTALLED))
    if variant == "standard" and catalog.find(suite or "") not in (None, *catalog.ORIGINAL):
        warnings.warn(
            f"{source} is standard, but {suite} is a suite of LIBERO-PRO. Running it as pro.",
            stacklevel=1,
        )
