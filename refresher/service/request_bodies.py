"""Read a request's photos, sent as the body itself or as a form's `photo` files, or its vector."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from fastapi import Depends, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import UploadFile

from refresher.errors import InvalidRequest
from refresher.recognition.probe_embedding import MAX_FRAMES, Probe

BINARY = {"type": "string", "format": "binary"}


class Vector(BaseModel):
    vector: list[float] = Field(min_length=1, max_length=4096)


def _described(*, for_doors: bool) -> dict[str, Any]:
    """The OpenAPI description of a body that these functions read."""
    frames = {"type": "array", "items": BINARY, "minItems": 1, "maxItems": MAX_FRAMES}
    photo = frames if for_doors else BINARY
    form = {"type": "object", "properties": {"photo": photo}, "required": ["photo"]}
    content = {
        "application/octet-stream": {"schema": BINARY},
        "multipart/form-data": {"schema": form},
    }
    if for_doors:
        content["application/json"] = {"schema": Vector.model_json_schema()}
    return {"requestBody": {"required": True, "content": content}}


async def _read_photos(request: Request, most: int) -> list[bytes]:
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return [await request.body()]
    async with request.form(max_files=100, max_fields=10) as form:
        photos = [each for each in form.getlist("photo") if isinstance(each, UploadFile)]
        if not 0 < len(photos) <= most:
            count = f"1 to {most} files" if most > 1 else "one file"
            raise InvalidRequest(f'the form must have {count} named "photo"')
        return [await photo.read() for photo in photos]


async def read_photo(request: Request) -> bytes:
    return (await _read_photos(request, 1))[0]


async def read_probes(request: Request) -> Sequence[Probe]:
    if not request.headers.get("content-type", "").startswith("application/json"):
        return await _read_photos(request, MAX_FRAMES)
    try:
        return [np.array(Vector.model_validate_json(await request.body()).vector)]
    except ValidationError:
        raise InvalidRequest('a JSON body must be {"vector": [numbers]}') from None


PHOTO, PROBES = _described(for_doors=False), _described(for_doors=True)
PhotoBody = Annotated[bytes, Depends(read_photo)]
ProbesBody = Annotated[Any, Depends(read_probes)]
