"""One listing's page, with a banner, tabs and thumbnails. It needs SHUTTERLINE_URL and a key with the read scope.

SHUTTERLINE_API_KEY=... uvicorn --app-dir examples/site app:app
"""

import base64
import io
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from blurhash_rs import blurhash_decode
from fastapi import FastAPI, Request, Response
from fastapi.templating import Jinja2Templates

shutterline = httpx.Client(
    base_url=os.environ.get("SHUTTERLINE_URL", "http://127.0.0.1:8080"),
    headers={"Authorization": f"Bearer {os.environ['SHUTTERLINE_API_KEY']}"},
)


def blur(placeholder: str) -> str:
    """A few pixels to show until the picture has loaded."""
    blurhash_decode(placeholder, 8, 6).save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


app, templates = FastAPI(), Jinja2Templates(Path(__file__).parent)
templates.env.filters["blur"] = blur


@app.get("/listings/{listing}")
def listing_page(request: Request, listing: str, tab: str = "", offset: int = 0) -> Response:
    def get(part: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value}
        return shutterline.get(f"/v1/listings/{quote(listing, safe='')}/{part}", params=given).raise_for_status().json()

    page = {
        "banner": get("covers", width=1200, height=400, limit=1)["covers"],
        "covers": get("covers", width=360, height=360)["covers"],
        "categories": get("categories"),
        "gallery": get("photos", width=480, height=360, category=tab, offset=offset, limit=24),
    }
    return templates.TemplateResponse(request, "listing.html", page | {"listing": listing, "tab": tab})
