import json

import redis
from confluent_kafka.admin import AdminClient

from tests.support import ANY_SUBJECT, eventually, real_photo, shutterline


def test_the_demo_shows_a_folders_covers_and_leaves_the_users_servers_as_they_were(kafka_address, redis_url, tmp_path):
    (tmp_path / "in" / "my café").mkdir(parents=True)
    for name in ("astronaut", "coffee", "rocket"):
        (tmp_path / "in" / "my café" / f"{name}.jpg").write_bytes(real_photo(name))
    (tmp_path / "in" / "my café" / "menu.pdf").write_bytes(b"%PDF-1.4")
    admin = AdminClient({"bootstrap.servers": kafka_address})

    def demo_topics():
        return {name for name in admin.list_topics(timeout=30).topics if name.startswith("demo-")}

    before = demo_topics()
    own = {"KAFKA": kafka_address, "REDIS": redis_url, "BLOBS": str(tmp_path / "blobs"), "PARTITIONS": "1"}
    own["COVERS"] = json.dumps(ANY_SUBJECT)
    done = shutterline("demo", tmp_path / "in", env={f"SHUTTERLINE_{name}": value for name, value in own.items()})

    covers, passed_over = done.stdout.split("Passed over")
    assert "Covers of my café" in covers and "rocket.jpg" in covers
    assert "looks like a logo" in passed_over and "near-duplicate of cover" in passed_over
    assert "menu.pdf: the file is a PDF" in done.stderr
    assert not (tmp_path / "blobs").exists() and not redis.Redis.from_url(redis_url).keys("sl.demo-*")
    eventually(lambda: demo_topics() <= before)


def test_a_folder_with_no_usable_photo_is_refused_before_anything_starts(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"")
    done = shutterline("demo", tmp_path, check=False)
    assert done.returncode == 1 and "can be read as a photo" in done.stderr and "Starting" not in done.stderr
