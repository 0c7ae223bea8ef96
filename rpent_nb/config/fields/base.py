"""The base class of each subject's options."""

from pydantic import BaseModel, ConfigDict


class OptionFields(BaseModel):
    """Some of the fields of `Options`. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,  # Only `Options` is ever validated.
    )
