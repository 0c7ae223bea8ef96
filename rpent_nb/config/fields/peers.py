"""Options that RPent's command lines have."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rpent_nb.config.fields.base import OptionFields
from rpent_nb.config.types import UNRECORDED


def _first_device(given: Any) -> Any:
    """Take the first of a list such as `0,1`, since only one GPU renders."""
    return given.partition(",")[0] if isinstance(given, str) else given


_Device = Annotated[int, Field(ge=0), BeforeValidator(_first_device)]


class PeerFields(OptionFields):
    """Options that RPent's command lines have. `ignored_options` has those with no meaning here."""

    no_am: bool = False
    """Use no action model: leave out the VLA and its tools, even if one is given."""
    cuda_device: Annotated[_Device | None, UNRECORDED] = None
    """The GPU that renders, by its CUDA number. If there is none such, a notice says what does."""
    env_cuda_device: Annotated[_Device | None, UNRECORDED] = None
    """The same. It wins over `--cuda-device`."""
