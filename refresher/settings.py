"""Settings: from arguments, then `REFRESHER_*` variables, then `refresher.toml` in the home."""

import difflib
import os
import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import platformdirs
from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from refresher.errors import InvalidRequest

DateOrder = Literal["day-first", "month-first"]

FILE_NAME = "refresher.toml"
MAX_YEARS = 60
HOST_SECONDS = 15
# Our words for the kinds of error that pydantic reports.
WANTED = {"int_parsing": "a whole number", "float_parsing": "a number"}


def check_years(years: int | str) -> int | str:
    if years != "auto" and not (type(years) is int and 1 <= years <= MAX_YEARS):
        raise InvalidRequest(f'years must be "auto" or a whole number from 1 to 60, not {years}')
    return years


def _known_encoding(name: str) -> str:
    try:
        b" ".decode(name, "ignore")
    except LookupError:
        raise InvalidRequest(f'encoding "{name}" is not one such as cp1252') from None
    return name


def _up_to(high: float) -> AfterValidator:
    def check(value: float, info: ValidationInfo) -> float:
        if not 0 < value <= high:
            raise InvalidRequest(
                f"{info.field_name} must be above 0 and at most {high}, not {value}"
            )
        return value

    return AfterValidator(check)


class _SettingsSection(BaseSettings):
    """The top level of the file, or one of its sections."""

    model_config = SettingsConfigDict(frozen=True, env_ignore_empty=True, enable_decoding=False)
    section: ClassVar[str] = ""

    @classmethod
    def read(
        cls,
        given: dict[str, Any],
        written: dict[str, Any],
        home: Path,
        **sections: _SettingsSection | None,
    ) -> Self:
        """Paths in the file start from `home`, and others from the working folder."""
        for name in sorted({*given, *written} - cls.model_fields.keys()):
            similar = difflib.get_close_matches(name, cls.model_fields, 1)
            advice = f"; did you mean {similar[0]}?" if similar else ""
            raise InvalidRequest(f"there is no setting {cls._label(name)}{advice}")

        given = {name: value for name, value in given.items() if value is not None}
        variables = {k: v for k, v in EnvSettingsSource(cls)().items() if k not in given}
        values = written | variables | given
        for name in filter(cls._is_path, values):
            start = Path.cwd() if name in given or name in variables else home
            values[name] = start / Path(str(values[name])).expanduser()
        try:
            return cls(**values | sections)
        except ValidationError as error:  # Its own text would show the values, and so passwords.
            raise InvalidRequest(cls._explain(error, variables)) from None

    @field_validator("*", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """So that a value means the same in a flag, a variable and the file."""
        return value if value is None or isinstance(value, _SettingsSection | tuple) else str(value)

    @classmethod
    def _explain(cls, error: ValidationError, variables: dict[str, Any]) -> str:
        """The first fault, naming the variable if the value came from one."""
        faults = error.errors()
        if missing := [str(each["loc"][0]) for each in faults if each["type"] == "missing"]:
            return f"[{cls.section}] also needs {', '.join(missing)}"
        name, value, wanted = str(faults[0]["loc"][0]), faults[0]["input"], []
        for each in (each for each in faults if each["loc"][0] == name):
            if each["type"] == "literal_error":
                wanted += re.findall("'(.+?)'", each["ctx"]["expected"])
            elif each["type"] in WANTED:
                wanted.append(WANTED[each["type"]])
            else:
                return str(each.get("ctx", {}).get("error", f"{cls._label(name)}: {each['msg']}"))
        variable = cls.model_config["env_prefix"] + name.upper()
        label = variable if name in variables else cls._label(name)
        return f'{label} must be {" or ".join(wanted)}, not "{value}"'

    @classmethod
    def _label(cls, name: str) -> str:
        return f"{cls.section}.{name}" if cls.section else name

    @classmethod
    def _is_path(cls, name: str) -> bool:
        kind = cls.model_fields[name].annotation
        return Path in (kind, *get_args(kind))


class Query(_SettingsSection):
    """One SELECT on a host's database."""

    url: str = Field(repr=False)
    query: str
    photo_root: Path | None = None
    timeout_seconds: Annotated[float, _up_to(3600)] = HOST_SECONDS


class SourceQuery(Query):
    model_config = SettingsConfigDict(env_prefix="REFRESHER_SOURCE_")
    section = "source"

    grace_days: float = 30

    @field_validator("grace_days")
    @classmethod
    def _not_negative(cls, days: float) -> float:
        if not days >= 0:
            raise InvalidRequest("source.grace_days must be zero or more")
        return days


class CapturesQuery(Query):
    model_config = SettingsConfigDict(env_prefix="REFRESHER_CAPTURES_")
    section = "captures"


class WriteBack(_SettingsSection):
    model_config = SettingsConfigDict(env_prefix="REFRESHER_WRITE_BACK_")
    section = "write_back"

    url: str = Field(repr=False)
    table: str
    id_column: str
    vector_column: str
    mode: Literal["extra_rows", "replace"]
    threshold: float
    """The cosine at which the host accepts a match."""
    matching: Literal["identify", "verify"] = "identify"
    """Whether the host searches everyone, or checks the one person whose badge is shown."""
    timeout_seconds: Annotated[float, _up_to(3600)] = HOST_SECONDS
    insert: str | None = None
    reload_sql: str | None = None
    reload_url: str | None = Field(default=None, repr=False)
    reload_command: tuple[str, ...] | None = None

    @field_validator("reload_command", mode="before")
    @classmethod
    def _as_words(cls, command: object) -> object:
        if command is None:
            return None
        if isinstance(command, list | tuple):
            return tuple(map(str, command))
        words = shlex.shlex(str(command), posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", ""  # For Windows paths.
        return tuple(words)


SECTIONS = (SourceQuery, CapturesQuery, WriteBack)


class Settings(_SettingsSection):
    model_config = SettingsConfigDict(env_prefix="REFRESHER_")

    home: Path
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("refresher"))
    db: str | None = Field(default=None, repr=False)
    pack: str | None = None
    landmarks: Path | None = None
    edge_pack: str = "opencv"
    engine: Literal["auto", "tensorrt", "openvino", "onnxruntime"] = "auto"
    cluster: str | None = None

    identify_rate: Annotated[float, _up_to(0.5)] = 0.001
    verify_rate: Annotated[float, _up_to(0.5)] = 0.001
    identify_threshold: Annotated[float, _up_to(1)] | None = None
    verify_threshold: Annotated[float, _up_to(1)] | None = None

    method: str | None = None
    """None is `aging.methods.DEFAULT_METHOD`."""
    years: Annotated[int | Literal["auto"], AfterValidator(check_years)] = "auto"
    date_order: DateOrder | None = None
    default_taken_on: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None

    door_log_days: Annotated[float, Field(ge=0, le=36_500)] = 90

    removal_hold_hours: Annotated[float, Field(ge=0, le=8760)] = 24

    cron: str | None = None
    timezone: str | None = None
    poll_seconds: Annotated[float, _up_to(86_400)] = 3
    lease_seconds: Annotated[float, _up_to(86_400)] = 60
    max_upload_mb: Annotated[float, _up_to(50)] = 50
    max_requests: Annotated[int, _up_to(10_000)] = 32

    source: SourceQuery | None = None
    captures: CapturesQuery | None = None
    write_back: WriteBack | None = None

    @classmethod
    def load(cls, home: str | Path | None = None, **given: Any) -> Settings:
        folder = (
            home or os.environ.get("REFRESHER_HOME") or platformdirs.user_data_path("refresher")
        )
        folder = Path(folder).expanduser().absolute()
        file = folder / FILE_NAME
        try:
            # Not pydantic's own reader, which refuses the mark that Notepad puts at the start.
            written = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        except (OSError, ValueError) as error:
            raise InvalidRequest(f"cannot read {file}: {error}") from None

        sections = {}
        for kind in SECTIONS:
            name = kind.section
            parts = given.pop(name, None) or {}, written.pop(name, {})
            if not all(isinstance(part, dict) for part in parts):
                raise InvalidRequest(f"{name} must be a section: [{name}]")
            is_used = any(parts) or "url" in EnvSettingsSource(kind)()
            sections[name] = kind.read(*parts, folder) if is_used else None
        return cls.read(given | {"home": folder}, written, folder, **sections)
