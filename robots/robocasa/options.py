"""The options of `--robot robocasa`."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from rpent_nb.config.spelling import find_name
from rpent_nb.config.types import UNRECORDED, Folded, OptionInfo, Program
from rpent_nb.robots.rpent_server.options import EndpointOptions
from rpent_nb.robots.tools.direct_action import DirectActionOptions

Assets = Literal["official", "stand-in"]
Split = Literal["target", "pretrain", "all"]
_ASSETS = OptionInfo("episode", variable="RPENT_ROBOCASA_ASSETS")


def _respell(given: Any) -> Any:
    """Accept `stand_in`, `Stand-ins` and the like."""
    if not isinstance(given, str):
        return given
    return find_name(given.strip().rstrip("sS"), get_args(Assets)) or given


class RoboCasaOptions(DirectActionOptions, EndpointOptions):
    """Which RoboCasa runs, and which kitchens it draws from."""

    assets: Annotated[Assets, BeforeValidator(_respell), _ASSETS] = "official"
    """RoboCasa's `official` assets, or generated `stand-in` ones, on which a result is not a
    RoboCasa365 score."""
    env_python: Annotated[Program | None, OptionInfo("episode", refers_to="program")] = None
    """The Python of a RoboCasa install of your own, in place of the one from `rpent setup`."""
    split: Annotated[Split, Folded, OptionInfo("episode")] = "target"
    """The kitchens and objects that RoboCasa draws from: `target` (10 kitchens held out from
    pretraining), `pretrain` or `all`."""
    hi_res: Annotated[int, UNRECORDED] = 0
    """RPent's way to ask for larger images. Any number but 0 stands for `--image-size`."""
