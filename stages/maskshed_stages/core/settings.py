"""The base of every method's settings."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
"""Workers have other working folders."""


class Settings(BaseModel):
    """Subclasses declare fields with defaults and bounds. Text such as "2" is read as the field's type."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Raises ValueError, with one line that names it, for an unknown or invalid setting."""
        for name in values:
            if name not in cls.model_fields:
                nearest = difflib.get_close_matches(name.lower(), cls.model_fields, n=1, cutoff=0)[0]
                known = ", ".join(cls.model_fields)
                raise ValueError(
                    f"this method has no setting {name!r}; the nearest is {nearest!r} (it has {known})"
                )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].replace("Input", "it", 1)
            raise ValueError(f"setting {fault['loc'][0]!r} cannot be {fault['input']!r}: {cause}") from None
