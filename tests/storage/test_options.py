"""SOURCE and OUT are each reached in their own way, and no secret gets out."""

import os

import pytest

import popout
from popout import PopoutError, StorageError
from popout.storage.location import Location
from popout.storage.options import StorageOptions
from tests.support.runs import command, contents, fill, run
from tests.support.s3 import FaultyS3

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture
def other(s3):
    """A second door to the same buckets, which notes the headers of each request."""

    def noting(environ, start_response):
        server.requests.append(environ)
        environ.setdefault("HTTP_AUTHORIZATION", "")
        signed = "AWS4-HMAC-SHA256 Credential=x/20270101/us-east-1/s3/aws4_request"
        return s3._application(environ | {"HTTP_AUTHORIZATION": signed}, start_response)

    with FaultyS3(noting) as server:
        server.requests = []
        yield server


def identities(server):
    return {it["HTTP_AUTHORIZATION"].partition("=")[2].partition("/")[0] for it in server.requests}


@pytest.mark.parametrize(
    ("options", "identity"),
    [
        ({"anonymous": True}, ""),
        ({"key": "ann", "secret": "hunter2"}, "ann"),
        ({"profile": "bob", "requester_pays": "true"}, "bob-key"),
    ],
)
def test_source_options_hold_for_the_source_alone(
    bucket, other, disk, monkeypatch, options, identity
):
    (disk / "keys").write(b"[bob]\naws_access_key_id = bob-key\naws_secret_access_key = s\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", (disk / "keys").path)
    source, options = fill(bucket / "in", 3), options | {"endpoint": other.url}
    (disk / "list.txt").write(str(source / "0001.jpg").encode())
    assert run(source, bucket / "out", source_options=options).ok == 3
    assert run(disk / "list.txt", disk / "out", source_options=options).ok == 1
    assert identities(other) == {identity}
    assert {it["REQUEST_METHOD"] for it in other.requests} <= {"GET", "HEAD"}
    pays = {it.get("HTTP_X_AMZ_REQUEST_PAYER") for it in other.requests}
    assert pays == {"requester" if "requester_pays" in options else None}
    other.requests.clear()
    popout.report(str(bucket / "out"), source_options=options)
    assert sum(it["PATH_INFO"].endswith(".jpg") for it in other.requests) == 3


def test_secrets_reach_no_log_and_no_file(bucket, other):
    source, out = fill(bucket / "in", 2), bucket / "out"
    secrets = os.environ | {"POPOUT_OUT_OPTIONS": f"endpoint={other.url} key=ann secret=hunter2"}
    line = "run", source, out, "--verbose", "--source-option", "key=cy"
    ended = command(*line, "--source-option", "secret=hunter3", env=secrets)
    assert (ended.returncode, identities(other)) == (0, {"ann"})
    other.fault = lambda *_: (403, "hunter2")
    refused = command("status", out, env=secrets)
    mistyped = command(*line, "--source-option", "hunter4")
    assert refused.returncode == mistyped.returncode == 1
    assert "hunter" not in ended.stdout + ended.stderr + refused.stderr + mistyped.stderr
    assert not any(b"hunter" in data for data in contents(out).values())
    assert "hunter" not in repr(Location.of(str(out), {"key": "a", "secret": "hunter2"}))


def test_without_credentials_the_message_names_the_option(bucket, other, disk, monkeypatch):
    source = fill(bucket / "in", 1)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    with pytest.raises(StorageError, match="--source-option anonymous=true"):
        run(source, disk, source_options={"endpoint": other.url})
    assert run(source, disk, source_options=[f"endpoint={other.url}", "anonymous=true"]).ok == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["anon=true"], "one of: endpoint, anonymous"),
        (["anonymous"], "NAME=VALUE"),
        (["anonymous=perhaps"], "true or false"),
        (["endpoint=minio:9000"], "starts with https://"),
        (["key=a"], "go together"),
        (["token=t"], "s3://a takes no storage option token"),
    ],
)
def test_a_wrong_option_is_named(given, message):
    with pytest.raises(PopoutError, match=message):
        Location.of("s3://a", given)


def test_an_unknown_profile_is_an_error(bucket, disk):
    with pytest.raises(PopoutError, match="absent"):
        run(bucket, disk, source_options={"profile": "absent"})


def test_a_list_in_one_store_keeps_its_options_from_another():
    listed = Location.of("s3://a/list.txt", {"endpoint": "http://127.0.0.1:9", "anonymous": True})
    assert listed.named("s3://b/1.jpg").options == listed.options
    assert listed.named("hf://datasets/a/b/1.jpg").options == StorageOptions()
