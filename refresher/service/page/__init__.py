"""The review page's files, which hold no data, and a policy that lets nothing else load or run."""

from pathlib import Path

from starlette.responses import Response

FOLDER = Path(__file__).parent
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}
HTML = (FOLDER / "index.html").read_bytes()
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src blob: data:; "
    "connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)
_FILES = {
    f"/page/{path.relative_to(FOLDER).as_posix()}": (path.read_bytes(), media_type)
    for suffix, media_type in MEDIA_TYPES.items()
    for path in FOLDER.rglob(f"*{suffix}")
}


def file(path: str) -> Response | None:
    found = _FILES.get(path)
    return found and Response(found[0], media_type=found[1])
