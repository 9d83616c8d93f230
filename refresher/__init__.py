"""Keep an access-control face database recognising people as they age."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from refresher.errors import RefresherError, Refused

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# huggingface_hub 2.10 raises OverflowError on a very large timeout, which is set to mean "never".
_MAX_HUB_TIMEOUT_SECONDS = 86_400
_hub_timeout = os.environ.get("HF_HUB_ETAG_TIMEOUT", "")
if _hub_timeout.isdecimal() and int(_hub_timeout) > _MAX_HUB_TIMEOUT_SECONDS:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_MAX_HUB_TIMEOUT_SECONDS)

if TYPE_CHECKING:
    from refresher.public_api import Capture, Entry, Gallery

__all__ = ["Capture", "Entry", "Gallery", "RefresherError", "Refused"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `refresher --help` loads no numerical library.
    if name in __all__:
        return getattr(importlib.import_module("refresher.public_api"), name)
    raise AttributeError(f"module 'refresher' has no attribute {name!r}")
