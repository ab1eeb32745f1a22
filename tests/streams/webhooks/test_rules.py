"""The settings, and the reading of answers."""

import time
from email.utils import formatdate

import pytest

from processors.errors import InputError
from shutterline.cli import demo
from shutterline.settings import load_settings
from streams.webhooks.retries import LONGEST_PAUSE, SITE_FAILURES, Retries
from streams.webhooks.site import MAX_RETRY_AFTER, read_answer
from tests.receiver import SECRET

URL = "http://127.0.0.1:1/private"


@pytest.mark.parametrize(
    ("url", "secret", "named"),
    [
        (URL, "", "SECRET"),
        (URL, "whsec_c2hvcnQ=", "SECRET"),
        (URL, "a private passphrase that is long but is not Base64", "SECRET"),
        (URL, "whsec_" + "é" * 40, "SECRET"),
        ("127.0.0.1/private", SECRET, "URL"),
        ("ftp://127.0.0.1/private", SECRET, "URL"),
        ("http://127.0.0.1:99999/private", SECRET, "URL"),
        (f"{URL} {URL}", SECRET, "URL"),
    ],
)
def test_a_bad_setting_is_refused_by_name_and_not_repeated(monkeypatch, url, secret, named):
    monkeypatch.setenv("SHUTTERLINE_WEBHOOK__URL", url)
    monkeypatch.setenv("SHUTTERLINE_WEBHOOK__SECRET", secret)
    with pytest.raises(InputError, match=f"SHUTTERLINE_WEBHOOK__{named}") as refusal:
        load_settings()
    assert "private" not in str(refusal.value) and (not secret or secret[6:] not in str(refusal.value))


def test_the_demo_does_not_post_to_the_address_in_a_settings_file(monkeypatch, tmp_path):
    (tmp_path / "site.toml").write_text(f'[webhook]\nurl = "{URL}"\nsecret = "{SECRET}"\nenabled = true\n')
    monkeypatch.setenv("SHUTTERLINE_CONFIG", str(tmp_path / "site.toml"))
    assert load_settings().webhook.on

    def as_a_child_sees_it(data, port, settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        raise InterruptedError

    monkeypatch.setattr(demo, "Stack", as_a_child_sees_it)
    with pytest.raises(InterruptedError), demo._throwaway_stack(0):
        pass
    assert not load_settings().webhook.on


def test_retry_after_is_seconds_or_a_date_and_has_a_limit():
    given = "7", "9" * 5000, "soon", "-5", "²", formatdate(0, usegmt=True), "Mon, 01 Jan 99999 00:00:00 GMT"
    assert [read_answer(503, text).retry_after for text in given] == [7, MAX_RETRY_AFTER, 0, 0, 0, 0, 0]
    assert 300 < read_answer(429, formatdate(time.time() + 600, usegmt=True)).retry_after <= 600


def test_a_site_that_is_down_is_called_less_and_less_often_however_much_waits():
    retries, rounds = Retries(), []
    for now in range(600):
        if retries.may_start(now):
            rounds.append(now)
            for call in range(SITE_FAILURES):
                retries.note(f"{now} {call}", read_answer(502, ""), now, now)
    assert rounds[1] == 1 and 0.8 * LONGEST_PAUSE <= rounds[-1] - rounds[-2] <= LONGEST_PAUSE


def test_failures_during_an_outage_do_not_count_against_an_event_afterwards():
    retries = Retries()
    for now in range(100):
        retries.note("one", read_answer(404, ""), now, now)
    retries.note("other", read_answer(200, ""), 100, 100)
    retries.note("one", read_answer(404, ""), 101, 101)
    assert not retries.given_up("one")
