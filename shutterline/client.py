"""A small client of the HTTP API, for the commands that call a running service."""

import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import httpx
import tenacity

from processors.errors import InputError, Unavailable
from shutterline.settings import Settings

_IDS_A_CALL = 100


class ApiError(InputError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    def __init__(self, settings: Settings, patience: float = 60) -> None:
        if not settings.api_key:
            raise InputError("No key is set. Start `shutterline up`, or set SHUTTERLINE_URL and SHUTTERLINE_API_KEY.")
        if not settings.url.startswith(("http://", "https://")):
            raise InputError("SHUTTERLINE_URL must start with http:// or https://.")
        headers = {"Authorization": f"Bearer {settings.api_key.get_secret_value().strip()}"}
        self.http = httpx.Client(base_url=settings.url, headers=headers, timeout=httpx.Timeout(120, connect=5))
        self._patience, self._answered = patience, False

    def call(self, method: str, path: str, **request: Any) -> Any:
        """The JSON answer. Every call of the API is safe to repeat, so outages and rate limits are waited out."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Unavailable) and self._answered),
            wait=tenacity.wait_random_exponential(multiplier=0.4, max=5),
            stop=tenacity.stop_after_delay(self._patience),
            reraise=True,
        )
        return retrying(self._once, method, path, request)

    def _once(self, method: str, path: str, request: dict[str, Any]) -> Any:
        try:
            answer = self.http.request(method, path, **request)
        except httpx.TransportError as error:
            raise Unavailable(f"The service at {self.http.base_url.netloc.decode()} did not answer: {error}") from error
        self._answered = True
        is_json = "json" in answer.headers.get("content-type", "")
        if answer.is_success and is_json:
            return answer.json()
        detail = is_json and answer.json().get("detail")
        detail = detail or f"The answer was {answer.status_code} {answer.reason_phrase}, and not from Shutterline."
        if answer.status_code in (408, 429, 502, 503, 504):
            raise Unavailable(detail)
        raise ApiError(answer.status_code, detail)

    def upload(self, listing: str, data: bytes, **fields: Any) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value is not None}
        path = f"/v1/listings/{quote(listing, safe='')}/photos"
        return dict(self.call("POST", path, content=data, params=given))

    def wait(self, ids: Sequence[str], stall_seconds: float = 300) -> Iterator[dict[str, Any]]:
        """Each photo once its status is final. Gives up if none finishes for `stall_seconds`."""
        waiting, moved = dict.fromkeys(ids), time.monotonic()
        while waiting:
            asked = [photo for photo, _ in zip(waiting, range(_IDS_A_CALL), strict=False)]
            found = {photo["id"]: photo for photo in self.call("GET", "/v1/photos", params={"id": asked})["photos"]}
            photos = (found.get(name, {"id": name, "status": "failed", "reason": "It was deleted."}) for name in asked)
            finished = [photo for photo in photos if photo["status"] != "pending"]
            for photo in finished:
                del waiting[photo["id"]]
                moved = time.monotonic()
                yield photo
            if time.monotonic() - moved > stall_seconds:
                raise Unavailable(f"{len(waiting)} photos are accepted but still pending. Is a worker running?")
            if len(finished) < len(asked):
                time.sleep(0.2)

    def close(self) -> None:
        self.http.close()
