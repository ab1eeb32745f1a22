"""The example site in Chromium, against the real service."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import tenacity

from shutterline.stack.child import free_port
from tests.support import CHROMIUM, real_photo, unique

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The browser tests need Chromium on PATH.")
SIZES = "images => images.map(image => [image.naturalWidth, image.naturalHeight])"


@pytest.fixture
def site(service):
    port, key = free_port(), service.services.api_keys.create("site", ("read",))[1]
    folder = Path(__file__).parents[1] / "examples" / "site"
    command = [sys.executable, "-m", "uvicorn", "--app-dir", folder, "--port", str(port), "app:app"]
    settings = {"SHUTTERLINE_URL": service.stack.url, "SHUTTERLINE_API_KEY": key}
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            waiting = tenacity.Retrying(wait=tenacity.wait_fixed(0.1), stop=tenacity.stop_after_delay(60))
            waiting(httpx.get, f"http://127.0.0.1:{port}")
            yield f"http://127.0.0.1:{port}", key
        finally:
            process.terminate()


def test_a_listing_page_has_a_banner_tabs_and_thumbnails_and_no_key(service, site):
    (url, key), listing = site, unique("café &")
    service.http.put(f"/v1/listings/{listing}", json={"name": "Rosso", "business_type": "coffee shop"})
    service.upload(listing, real_photo("coffee", (1800, 1200)), caption='<b>"Espresso"')
    service.upload(listing, real_photo("astronaut"), caption="Me")
    hidden = service.upload(listing, real_photo("chelsea"), hidden=True)
    service.drain()

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page()
        kinds = set()
        page.on("response", lambda sent: "/pictures/" in sent.url and kinds.add(sent.headers["content-type"]))
        page.goto(f"{url}/listings/{listing}")
        found = {part: page.locator(f"#{part} img").evaluate_all(SIZES) for part in ("banner", "covers", "gallery")}
        assert found == {"banner": [[1200, 400]], "covers": [[360, 360]], "gallery": [[480, 360]] * 2}
        assert page.locator("#banner img").get_attribute("alt") == '<b>"Espresso"'
        assert kinds == {"image/webp"}
        assert key not in page.content() and hidden not in page.content()

        page.get_by_role("link", name="drink (1)").click()
        playwright.expect(page.locator("#gallery img")).to_have_count(1)
