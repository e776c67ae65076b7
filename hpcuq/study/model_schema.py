"""The `[model]` section of a study file. `docs/study.md` describes each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from hpcuq.study.section import PositiveFloat, PositiveInt, Section, StringList, wrap_scalar_in_list

# The key that selects each kind of output reader, and the further keys that this kind accepts.
READER_KEYS = {
    "regex": {"file", "match"},
    "column": {"file", "time_column", "after", "until", "skip"},
    "channel": {"file", "height", "minus", "minus_height", "unit_system"},
    "path": {"file", "index", "time_path"},
    "python": set[str](),
}
COMMON_READER_KEYS = {"scale", "offset", "reduce", "crosses", "direction", "steady_within", "steady_over"}
EXTERNAL_MODEL_FIELDS = {
    "templates",
    "copy_files",
    "link",
    "environment",
    "success",
    "outputs",
    "scratch",
    "keep",
    "busy",
    "busy_wait",
    "stdin",
    "max_columns",
    "interface",
}


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern.encode())
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    return pattern


def _convert_exit_statuses(value: Any) -> Any:
    return value if value == "any" else wrap_scalar_in_list(value)


Regex = Annotated[str, AfterValidator(_check_regex)]
ColumnReference = PositiveInt | str  # a number counted from 1, or a header


class ReaderSpec(Section):
    """`[model.outputs.NAME]`: how one output is read from a run's directory."""

    file: str | None = None
    regex: Regex | None = None
    match: Literal["first", "last", "all"] | None = None
    column: ColumnReference | None = None
    time_column: ColumnReference | None = None
    after: Regex | None = None
    until: Regex | None = None
    skip: Regex | None = None
    channel: str | None = None
    height: float | None = None
    minus: str | None = None
    minus_height: float | None = None
    unit_system: str | None = None
    path: str | None = None
    index: Annotated[list[int | Literal[":"]], BeforeValidator(wrap_scalar_in_list)] | None = None
    time_path: str | None = None
    python: Any = None
    scale: float = 1.0
    offset: float = 0.0
    reduce: Literal["last", "max", "min", "time_of_max", "time_of_min"] | None = None
    crosses: float | None = None
    direction: Literal["up", "down"] | None = None
    steady_within: PositiveFloat | None = None
    steady_over: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        keys = set(self.get_specified_keys())
        kinds = [kind for kind in READER_KEYS if kind in keys]
        if len(kinds) != 1:
            raise ValueError(f"give one of {', '.join(READER_KEYS)}; found {' and '.join(kinds) or 'none'}.")
        kind = kinds[0]
        unsupported_keys = keys - {kind, *READER_KEYS[kind], *COMMON_READER_KEYS}
        if unsupported_keys:
            raise ValueError(f"`{min(unsupported_keys)}` does not go with `{kind}`. Delete it.")
        if self.python is None and self.file is None:
            raise ValueError('`file` is missing. Name a file in the run\'s directory, or "stdout".')
        if self.regex is not None and re.compile(self.regex).groups not in (1, 2):
            raise ValueError("`regex` needs one group in parentheses for the value, or two for a time and a value.")
        if {"reduce", "crosses"} <= keys:
            raise ValueError("`reduce` and `crosses` exclude each other. Delete one.")
        for key, required_key in (("direction", "crosses"), ("steady_over", "steady_within")):
            if key in keys and required_key not in keys:
                raise ValueError(f"`{key}` needs `{required_key}`. Add it.")
        return self


class SuccessSpec(Section):
    """`[model.success]`: the criteria that a run must meet before its outputs are read."""

    status: Annotated[list[int] | Literal["any"], BeforeValidator(_convert_exit_statuses)] = [0]
    marker: Regex | None = None
    failure_marker: Regex | None = None
    marker_file: StringList = ["stdout"]
    files: StringList = []


class ModelSpec(Section):
    """`[model]`."""

    python: Any = None
    parameters: StringList | None = None
    on_error: Literal["stop", "skip"] = "stop"
    vectorized: bool = False
    command: list[list[str]] | None = None
    interface: Literal["dakota"] | None = None
    templates: StringList = []
    copy_files: StringList = Field([], alias="copy")
    link: StringList = []
    environment: dict[str, str | int | float] = {}
    stdin: str | None = None
    max_columns: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    retries: Annotated[int, Field(ge=0)] | None = None
    success: SuccessSpec = Field(default_factory=SuccessSpec)
    outputs: dict[str, ReaderSpec] = {}
    scratch: str | None = None
    keep: Literal["all", "failed"] = "all"
    max_concurrent: PositiveInt | None = None
    busy: Regex | None = None
    busy_wait: PositiveFloat = 30.0
    version: str | None = None
    depends: StringList = []
    offline: bool = False

    @property
    def is_external(self) -> bool:
        """Whether each run has a directory: the model is a command, or an offline model with templates."""
        return bool(self.command or (self.python is None and self.templates))

    @field_validator("command", mode="before")
    @classmethod
    def _normalize_commands(cls, value: Any) -> Any:
        """Accept one argument list or a list of them, and convert numbers to text."""
        if value is None:
            return None
        commands = value if isinstance(value, list) and all(isinstance(item, list) for item in value) else [value]
        if not commands or not all(isinstance(argv, list) and argv for argv in commands):
            raise ValueError(f'found {value!r}. No shell is used, so list the arguments: ["program", "argument"].')
        # A nested list or table stays as it is, for pydantic to refuse.
        return [[item if isinstance(item, list | dict) else str(item) for item in argv] for argv in commands]

    @field_validator("python")
    @classmethod
    def _check_function(cls, value: Any) -> Any:
        if not (value is None or isinstance(value, str) or callable(value)):
            raise ValueError(f'found {value!r}. Write "file.py:function" or "package.module:function".')
        return value

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if self.python is not None and self.command:
            raise ValueError("`python` and `command` exclude each other. Delete one.")
        if self.python is None and not self.command and not self.offline:
            raise ValueError('give `python = "file.py:function"`, or `command = [...]`, or `offline = true`.')
        for key in ("on_error", "vectorized"):
            if self.command and key in self.model_fields_set:
                raise ValueError(f"`{key}` is for a Python model. Delete it.")
        if self.interface and not self.command:
            raise ValueError("`interface` needs `command`, which names the driver. Add it.")
        external_fields = self.model_fields_set & EXTERNAL_MODEL_FIELDS
        if external_fields and not self.is_external:
            field_name = min(external_fields)
            key = ModelSpec.model_fields[field_name].alias or field_name
            raise ValueError(f"`{key}` is for an external model. Give `command` too.")
        return self
