"""What `from refresher import ...` gives."""

from collections.abc import Iterable
from pathlib import Path

from refresher import gallery
from refresher.evaluation.results import Evaluation
from refresher.parsing.enrollment_records import Capture, Entry
from refresher.reports import Progress, no_progress

__all__ = ["Capture", "Entry", "Gallery"]


# An evaluation is made of calls on other galleries, so it joins the verbs from above them.
class Gallery(gallery.Gallery):
    __doc__ = gallery.Gallery.__doc__

    def evaluate(
        self,
        photos: str | Path,
        out: str | Path,
        methods: Iterable[str] | None = None,
        *,
        progress: Progress = no_progress,
    ) -> Evaluation:
        """Replay dated photos in scratch galleries, and write a report of what helps to `out`."""
        from refresher.evaluation.evaluate import evaluate

        return evaluate(self, Path(photos), Path(out), methods, progress)
