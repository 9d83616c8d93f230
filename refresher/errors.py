"""The errors that users see. Each message says what happened and what to do."""


class RefresherError(Exception):
    """The command could not be carried out."""


class InvalidRequest(RefresherError, ValueError):
    """An argument or setting is outside what is allowed."""


class NotFound(RefresherError):
    """No such gallery, person, generation or capture."""


class LeaseConflictError(RefresherError):
    """Another process is refreshing this gallery."""


class Overloaded(RefresherError):
    """There is no room for this request just now."""


class ShutdownRequested(BaseException):
    """Unwinds a job, between two of its commits, because the process is ending."""


class Refused(RefresherError):
    """One photo or row cannot be used. `reason` is a stable word such as `no_face`."""

    def __init__(self, reason: str, detail: str, hint: str | None = None) -> None:
        super().__init__(reason, detail, hint)
        self.hint = hint
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class DatabaseError(RefresherError):
    """A database could not be reached, or refused a statement."""


class Uncalibrated(RefresherError):
    """There is no safe threshold for this gallery unless the user gives one."""


def is_expected(error: BaseException) -> bool:
    """Whether its text is written for the user. Any other error is a fault of ours."""
    from refresher_engines import EngineError  # It loads NumPy, which `--help` must not.

    return isinstance(error, RefresherError | EngineError | OSError)


def cause_of(error: Exception) -> str:
    """What may be stored or shown of it. A fault's own text could hold anything."""
    return str(error) if is_expected(error) else f"a fault in refresher ({type(error).__name__})"
