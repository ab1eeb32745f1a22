"""Routes for importing an archive, which `upload MANIFEST` calls."""

from typing import Annotated

from fastapi import Request
from pydantic import Field, TypeAdapter

from processors.errors import InputError
from processors.record import Record
from shutterline.api.access import Service, Uploader
from shutterline.api.bodies import picture_body, read_picture
from shutterline.api.guards import pools
from shutterline.api.guards.fields import parse_json
from shutterline.api.guards.routes import api_router
from shutterline.archive import MAX_ROWS, ArchiveRow, RowResult
from shutterline.service.archive import import_rows

router = api_router(prefix="/v1/archive", tags=["archive"])
_ROW = TypeAdapter(ArchiveRow)


class SourceList(Record):
    sources: dict[str, str]
    """Each one's folder or s3:// URL, by name."""


class Import(Record):
    revive: bool = False
    """Also import photos that were deleted, and those of users and listings that were erased."""


class RowBatch(Import):
    rows: Annotated[list[ArchiveRow], Field(max_length=MAX_ROWS)]


class RowWithFile(Import):
    row: str
    """As in a batch, in JSON."""


class RowResults(Record):
    results: list[RowResult]


@router.get("/sources")
def list_sources(services: Service, _: Uploader) -> SourceList:
    """The folders and buckets whose files are read in place."""
    return SourceList(sources=services.config.sources)


@router.post("/rows", status_code=202)
@pools.imports
def import_batch(body: RowBatch, services: Service, _: Uploader) -> RowResults:
    """Import rows as backfill, with a result for each. Only what has changed since a row's last import is applied."""
    return RowResults(results=import_rows(services, body.rows, body.revive))


@router.post("/files", status_code=202, openapi_extra=picture_body(RowWithFile))
async def import_file(request: Request, services: Service, _: Uploader) -> RowResult:
    """Import a row whose outcome was `needed`, with its file."""
    data, fields = await read_picture(request, RowWithFile)
    row = parse_json(fields.row.encode(), _ROW)
    if row.file:
        raise InputError("row: a row that comes with its file has `checksum`, and no `file`.")
    return (await pools.uploads(import_rows)(services, [row], fields.revive, data))[0]
