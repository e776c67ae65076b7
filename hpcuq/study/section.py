"""The base class and the field types that the sections of a study share."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hpcuq.errors import suggest_name

ARRAY_KEYS = ("file", "table", "covariance")  # keys under which Python may give a table or a matrix
# Names that other tools use, and the study key to suggest for each.
KEY_SYNONYMS = {
    "min": "lower",
    "low": "lower",
    "max": "upper",
    "high": "upper",
    "mu": "mean",
    "loc": "location",
    "sigma": "sd",
    "std": "sd",
    "stdev": "sd",
    "distribution": "prior",
    "value": "fixed",
    "initial": "nominal",
    "start": "nominal",
    "path": "file",
    "warmup": "burn_in",
    "tune": "burn_in",
    "draws": "steps",
    "samples": "steps",
    "level": "precision",
    "order": "precision",
    "function": "python",
    "method": "algorithm",
    "inputs": "conditions",
    "mcmc": "sampler",
}
INT64_LIMIT = 2**63


def coerce_integral_float(value: Any) -> Any:
    """Accept `steps = 1e5` as an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def wrap_scalar_in_list(value: Any) -> Any:
    """Accept `outputs = "y"` for `outputs = ["y"]`."""
    return [value] if isinstance(value, str | int | float) else value


PositiveFloat = Annotated[float, Field(gt=0)]
PositiveInt = Annotated[int, Field(gt=0, lt=INT64_LIMIT), BeforeValidator(coerce_integral_float)]
NonNegativeInt = Annotated[int, Field(ge=0, lt=INT64_LIMIT), BeforeValidator(coerce_integral_float)]
StringList = Annotated[list[str], BeforeValidator(wrap_scalar_in_list)]


class Section(BaseModel):
    """A table of study keys. Validation is strict, so neither `true` nor `"2"` is accepted as a number.

    Field names (or their aliases) are the study's keys, which are stored in each result's provenance.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True, strict=True)

    def get_specified_keys(self) -> dict[str, Any]:
        """Return the fields that are not None, in order of declaration."""
        return {key: value for key, value in self if value is not None}

    @model_validator(mode="before")
    @classmethod
    def _check_and_convert_keys(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping):
            return keys
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in keys:
            if key not in known_keys:
                raise ValueError(f"there is no key `{key}` here. {_suggest_key(str(key), known_keys)}")
        return _convert_to_toml_types(keys)


def _suggest_key(key: str, known_keys: list[str]) -> str:
    if key in ("seed", "title"):
        return "Move it above the first [section]."
    if key.lower() in ("var", "variance") and "sd" in known_keys:
        return "Give `sd`, the standard deviation, which is the square root of the variance."
    synonym = KEY_SYNONYMS.get(key.lower())
    return suggest_name(synonym if synonym in known_keys else key, known_keys)


def _convert_to_toml_types(value: Any, keep_array: bool = False) -> Any:
    """Convert paths, NumPy values and other Python containers to the types that a TOML parser returns."""
    if isinstance(value, PathLike):
        return fspath(value)
    if keep_array:
        return value
    if hasattr(type(value), "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range | type({}.keys())):
        return [_convert_to_toml_types(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _convert_to_toml_types(item, keep_array=key in ARRAY_KEYS) for key, item in value.items()}
    return value
