import pytest

from processors.errors import InputError
from shutterline.offline.upload import listings_of
from shutterline.settings import as_flags, load_settings, service_settings, unknown_variables
from shutterline.stack.state import announce
from tests.support import real_photo, shutterline


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "s.toml").write_text('model = "a"\nprefix = "a"\n[covers]\ncount = 3\nper_photographer = 1\n')
    for name, value in {"CONFIG": file, "MODEL": "b", "PREFIX": "b", "COVERS__COUNT": 4}.items():
        monkeypatch.setenv(f"SHUTTERLINE_{name}", str(value))
    settings = load_settings(model="c", kafka=None)
    assert (settings.model, settings.prefix, settings.covers.count, settings.covers.per_photographer) == (
        "c",
        "b",
        4,
        1,
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("modle = 'fast'", "modle"),
        ("[covers]\ncont = 3", "covers.cont"),
        ("[covers]\ncount = 0", "covers.count"),
        ("model = ", "cannot be read"),
    ],
)
def test_a_bad_file_names_the_fault(tmp_path, monkeypatch, text, reason):
    (file := tmp_path / "s.toml").write_text(text)
    monkeypatch.setenv("SHUTTERLINE_CONFIG", str(file))
    with pytest.raises(InputError, match=reason):
        load_settings()


def test_a_misspelt_variable_is_pointed_out(monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_KAFAK", "x")
    monkeypatch.setenv("SHUTTERLINE_COVERS__COUNT", "2")
    assert unknown_variables() == ["SHUTTERLINE_KAFAK"]


def test_the_local_stacks_key_is_never_sent_to_another_service(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_DATA", str(tmp_path))
    with announce(tmp_path, {"SHUTTERLINE_URL": "http://127.0.0.1:1", "SHUTTERLINE_API_KEY": "local"}):
        assert service_settings().api_key.get_secret_value() == "local"
        assert service_settings(url="http://127.0.0.1:2").api_key is None


LOCAL = {"KAFKA": "127.0.0.1:1", "REDIS": "redis://127.0.0.1:2", "API_KEY": "local", "KAFKA_SASL__PASSWORD": "local"}


@pytest.fixture
def running_stack(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    variables = LOCAL | {"BLOBS": str(tmp_path / "blobs")}
    with announce(tmp_path, {f"SHUTTERLINE_{name}": value for name, value in variables.items()}):
        yield


@pytest.mark.parametrize("way", ["flag", "variable", "file"])
@pytest.mark.parametrize("name", ["kafka", "redis", "blobs", "prefix", "url", "search.redis"])
def test_naming_any_other_server_takes_nothing_from_the_local_stack(running_stack, tmp_path, monkeypatch, name, way):
    variable = {f"SHUTTERLINE_{name.upper().replace('.', '__')}": "other"}
    (tmp_path / "file.toml").write_text(f'{name} = "other"')
    for pair in {"flag": {}, "variable": variable, "file": {"SHUTTERLINE_CONFIG": "file.toml"}}[way].items():
        monkeypatch.setenv(*pair)
    settings = service_settings(**as_flags(variable) if way == "flag" else {})
    assert settings.model_fields_set == {name.partition(".")[0]}


def test_naming_the_stacks_own_servers_keeps_the_rest_and_its_login(running_stack, monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_KAFKA_SASL__PASSWORD", "for another Kafka")
    settings = service_settings(kafka="localhost:1", blobs="./blobs/", triton="gpu:8001")
    assert settings.redis.get_secret_value() == LOCAL["REDIS"]
    assert settings.kafka_sasl.password.get_secret_value() == "local"


def test_a_restore_never_takes_a_folder_with_another_services_redis(running_stack, tmp_path):
    (tmp_path / "other" / "redis").mkdir(parents=True)
    (tmp_path / "backup").touch()
    done = shutterline("restore", "backup", "--data=other", env={"SHUTTERLINE_REDIS": LOCAL["REDIS"]}, check=False)
    assert "has its own redis, but the settings name another" in done.stderr


def test_each_subfolder_is_a_listing(tmp_path):
    for name in "photos/cafe/2026/a.jpg", "photos/bar/b.jpg", "photos/c.jpg":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(real_photo())
    assert sorted(listings_of([str(tmp_path / "photos")], None).values()) == ["bar", "cafe", "photos"]
    assert list(listings_of([str(tmp_path / "photos/bar/b.jpg")], None).values()) == ["bar"]
    assert set(listings_of([str(tmp_path / "photos")], "named").values()) == {"named"}


@pytest.mark.parametrize("arguments", ["serve", "worker", "keys list", "dead-letters list", "rescore --back"])
def test_a_command_with_no_server_says_how_to_get_one(arguments):
    from shutterline.stack.child import free_port

    port = ["--port", free_port()] if arguments == "serve" else []
    done = shutterline(*arguments.split(), *port, check=False)
    assert (done.returncode, "shutterline up" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
