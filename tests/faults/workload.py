"""Carries out the stories whatever fails: over HTTP, and over Kafka as another system would."""

import io
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import tenacity
from confluent_kafka import KafkaException, Producer
from PIL import Image, ImageEnhance
from skimage import data

from streams.runtime.kafka import client_settings
from tests.faults.stories import CAPTION, EDITS, PICTURES

PATIENCE_SECONDS = 600


def pictures():
    """Small crops of real photographs, so that the faults and not the decoder set the pace."""
    rng = random.Random(0)
    sources = [Image.fromarray(getattr(data, name)()) for name in ("coffee", "astronaut", "rocket", "chelsea")]
    made = []
    for _ in range(PICTURES):
        source = rng.choice(sources)
        left, top = rng.randrange(source.width - 160), rng.randrange(source.height - 128)
        crop = source.crop((left, top, left + 160, top + 128)).resize((320, 256)).rotate(rng.choice([0, 180]))
        ImageEnhance.Brightness(crop).enhance(rng.uniform(0.6, 1.3)).save(saved := io.BytesIO(), "JPEG")
        made.append(saved.getvalue())
    return made


class OutsideProducer:
    """Writes blobs of its own and events that name them. Every send is repeated until Kafka has confirmed it."""

    def __init__(self, settings):
        self._kafka, self._folder = client_settings(settings) | {"log_level": 0}, Path(settings.blobs, "incoming")
        self._one_transaction, self._transactional = threading.Lock(), None

    def write(self, story, picture):
        """With no picture, a link to itself, which not even root can read."""
        self._folder.mkdir(exist_ok=True)
        (path := self._folder / story.id).unlink(missing_ok=True)
        path.write_bytes(picture) if picture else path.symlink_to(story.id)

    def upload(self, story, picture, codec="none", transaction=False):
        self.write(story, picture)
        fields = {"listing": story.listing, "user": story.user, "lat": story.position[0], "lon": story.position[1]}
        # The padding makes it worth compressing, or the producer would not.
        event = fields | {"id": story.id, "blob": f"incoming/{story.id}", "padding": " " * 500}
        event["revision"] = time.time_ns() // 1000
        self.transact("photos.uploaded", event, commit=True) if transaction else self._send(event, codec)

    @tenacity.retry(stop=tenacity.stop_after_delay(PATIENCE_SECONDS), wait=tenacity.wait_fixed(0.3), reraise=True)
    def _send(self, event, codec):
        producer, errors = Producer(self._kafka | {"compression.type": codec, "message.timeout.ms": 5000}), []
        producer.produce("photos.uploaded", json.dumps(event), event["id"], on_delivery=lambda e, _: errors.append(e))
        producer.flush()
        assert errors == [None]

    @tenacity.retry(stop=tenacity.stop_after_delay(PATIENCE_SECONDS), wait=tenacity.wait_fixed(0.3), reraise=True)
    def transact(self, topic, event, commit):
        with self._one_transaction:
            try:
                if self._transactional is None:  # a new one aborts whatever the last left open
                    self._transactional = Producer(self._kafka | {"transactional.id": "outside"})
                    self._transactional.init_transactions(20)
                producer = self._transactional
                producer.begin_transaction()
                producer.produce(topic, json.dumps(event), event["id"])
                producer.flush(10)  # or an abort would only drop it from the queue
                (producer.commit_transaction if commit else producer.abort_transaction)(10)
            except KafkaException:
                self._transactional = None
                raise


class Caller:
    def __init__(self, settings):
        url, key = settings.url, settings.api_key.get_secret_value()
        # No time limit short of the run's: a request given up on could still land after the story's next step.
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE_SECONDS)
        self.pictures, self.producer = pictures(), OutsideProducer(settings)
        self.refusals = []

    def call(self, method, path, **request):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and not self.http.is_closed:
            try:
                answer = self.http.request(method, path, **request)
                if answer.status_code not in (429, 503):
                    return answer
                self.refusals.append(answer.elapsed.total_seconds())
            except httpx.TransportError:
                pass
            time.sleep(0.3)
        raise AssertionError(f"{method} {path} was never answered")

    def tell(self, story):
        for step in story.steps:
            answer = self._take(step, story, self.pictures[story.picture])
            # A deletion that is sent again may find that the first try got through.
            accepted = (202, 404) if step == "delete" else (202,)
            assert answer is None or answer.status_code in accepted, (story, step, answer.text)

    def _take(self, step, story, picture):
        def upload(body=picture, listing=story.listing, **fields):
            fields = fields or {"user": story.user, "lat": story.position[0], "lon": story.position[1]}
            return self.call("POST", f"/v1/listings/{listing}/photos", content=body, params={"id": story.id} | fields)

        match step:
            case "upload":
                return upload()
            case "upload cut off":
                return upload(picture[: len(picture) // 2])
            case "upload caption only":
                return upload(caption=CAPTION)
            case "upload to two listings at once":
                with ThreadPoolExecutor(2) as both:
                    answers = list(both.map(lambda name: upload(listing=name), [story.listing, "rival"]))
                # An API that died in the middle of an upload may leave the ID closed to both for a while.
                assert sorted(answer.status_code for answer in answers) in ([202, 409], [409, 409]), story
                return None
            case "upload in a transaction":
                return self.producer.upload(story, picture, transaction=True)
            case "upload an unreadable blob":
                return self.producer.upload(story, None)
            case "delete in an aborted transaction":
                return self.producer.transact("photos.edited", {"type": "photo.deleted", "id": story.id}, commit=False)
            case "delete":
                return self.call("DELETE", f"/v1/photos/{story.id}")
            case "erase user":
                return self.call("DELETE", f"/v1/users/{story.user}")
            case "erase listing":
                return self.call("DELETE", f"/v1/listings/{story.listing}")
            case _ if step in EDITS:
                return self.call("PATCH", f"/v1/photos/{story.id}", json=EDITS[step])
            case _:
                return self.producer.upload(story, picture, codec=step.removeprefix("upload over Kafka with "))

    def mend_and_replay(self, stories):
        """The photos with unreadable blobs, and no others, must have failed by now."""
        unreadable = {story.id: story for story in stories if "upload an unreadable blob" in story.steps}
        letters = []
        while page := self.call("GET", "/v1/dead-letters", params={"offset": len(letters)}).json()["dead_letters"]:
            letters += page
        assert sorted(str(letter["photo"]) for letter in letters) == sorted(unreadable), letters
        for letter in letters:
            story = unreadable[letter["photo"]]
            assert self.call("GET", f"/v1/photos/{story.id}").json()["status"] == "failed"
            self.producer.write(story, self.pictures[story.picture])
            assert self.call("POST", f"/v1/dead-letters/{letter['id']}/replay").status_code == 202
