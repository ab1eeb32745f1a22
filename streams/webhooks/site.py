"""One signed call to the site, and what its answer means."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

import aiohttp
from standardwebhooks import Webhook as Signer
from yarl import URL

from streams import metrics
from streams.config import Webhook
from streams.events import WebhookCall

MAX_RETRY_AFTER = 3600
_ANSWER_BYTES = 65_536


@dataclass(frozen=True)
class Answer:
    result: Literal["accepted", "refused", "error", "unavailable"]
    """A refusal or an error may be about this event. `unavailable` never is."""
    why: str | None = None
    """It holds nothing of the address or the answer's body, since either may carry a secret."""
    retry_after: float = 0


def open_session(settings: Webhook) -> aiohttp.ClientSession:
    """It keeps no cookies, and takes no proxy or login from the environment."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=settings.timeout, connect=settings.timeout / 2),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"content-type": "application/json", "user-agent": "Shutterline"},
    )


async def post(session: aiohttp.ClientSession, settings: Webhook, call: WebhookCall) -> Answer:
    assert settings.url
    now = datetime.now(UTC)
    signers = (Signer(secret.get_secret_value()) for secret in (settings.secret, settings.old_secret) if secret)
    headers = {
        "webhook-id": call.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signer.sign(call.id, now, call.body) for signer in signers),
    }
    # As it was given: quoting it afresh could spoil a token in it.
    url, started = URL(settings.url.get_secret_value(), encoded=True), time.perf_counter()
    try:
        async with session.post(url, data=call.body.encode(), headers=headers, allow_redirects=False) as response:
            answer = read_answer(response.status, response.headers.get("retry-after", ""))
            with suppress(aiohttp.ClientError, TimeoutError):  # read only so that the connection can be used again
                await response.content.read(_ANSWER_BYTES)
    except aiohttp.ClientConnectorError as error:
        answer = Answer("unavailable", f"The site cannot be reached: {error.os_error}")
    except aiohttp.ConnectionTimeoutError:
        answer = Answer("unavailable", "The site cannot be reached: connecting timed out")
    except TimeoutError:
        answer = Answer("error", f"The site did not answer within {settings.timeout:g} s")
    except (aiohttp.ClientError, OSError) as error:
        answer = Answer("error", f"The site gave no valid answer: {type(error).__name__}")
    metrics.WEBHOOK_CALLS.labels(answer.result).inc()
    metrics.WEBHOOK_SECONDS.observe(time.perf_counter() - started)
    return answer


def read_answer(status: int, retry_after: str) -> Answer:
    if 200 <= status < 300:
        return Answer("accepted")
    why = f"The site answered {status}" + (", and redirects are not followed" if 300 <= status < 400 else "")
    wait = min(_seconds(retry_after.strip()), MAX_RETRY_AFTER)
    if status in (429, 503):
        return Answer("unavailable", why, wait or (1 if status == 429 else 0))
    return Answer("refused" if 400 <= status < 500 and status not in (401, 408) else "error", why, wait)


def _seconds(retry_after: str) -> float:
    """It is a number of seconds or a date. Anything else is 0."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0, mktime_tz(date) - time.time())
    return 0
