"""The folder that holds a host's photos, which is often a network share that comes and goes."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from refresher import timeouts
from refresher.errors import RefresherError
from refresher.integration import column_parsers
from refresher.integration.database import BULK
from refresher.reports import Rejection
from refresher.settings import Query
from refresher.vision.image_io import CANNOT_READ


def is_file_unavailable(rejection: Rejection) -> bool:
    """Return whether `rejection` is of a file that could not be opened, which may be transient."""
    is_unopened = rejection.reason == "missing" or rejection.detail.startswith(CANNOT_READ)
    return bool(rejection.photo) and is_unopened


class PhotoDirectory:
    def __init__(self, config: Query, root: Path) -> None:
        self._root, self._seconds = root, config.timeout_seconds
        self._is_configured = bool(config.photo_root)

    def why_away(self) -> str | None:
        """Raises if it does not even answer."""

        def look() -> str | None:
            try:
                with os.scandir(self._root) as entries:
                    # An unmounted share leaves an empty folder.
                    return None if next(entries, None) else "it is empty"
            except PermissionError as error:  # Its files may be readable even so.
                return None if os.access(self._root, os.X_OK) else error.strerror
            except OSError as error:
                return error.strerror

        cause = self._within(self._seconds, look) if self._is_configured else None
        return cause and f"photo_root {self._root} cannot be used: {cause}"

    def returned(self, refused: Sequence[Rejection]) -> set[str]:
        """The people whose photo could not be opened when it was last tried, and now can."""
        waiting = list(filter(is_file_unavailable, refused))

        def look() -> set[str]:
            present = (each for each in waiting if os.path.isfile(each.photo))
            return {each.person_id for each in present if os.access(each.photo, os.R_OK)}

        return self._within(BULK * self._seconds, look) if waiting else set()

    def facts(self, photos: Iterable[object]) -> list[object]:
        """For each cell that is a path, that and its file's size and time, if there is one."""
        return self._within(BULK * self._seconds, lambda: list(map(self._facts, photos)))

    def _facts(self, photo: object) -> object:
        if (path := column_parsers.text_in(photo)) is None:
            return None
        try:
            status = os.stat(os.path.join(self._root, path.replace("\\", "/")))
        except OSError, ValueError:
            return path
        return path, status.st_size, status.st_mtime_ns

    def _within[Result](self, seconds: float, look: Callable[[], Result]) -> Result:
        try:
            return timeouts.within(seconds, look, waiting_for=self._root)
        except TimeoutError:
            raise RefresherError(f"{self._root} gave no answer within {seconds:g} s") from None
