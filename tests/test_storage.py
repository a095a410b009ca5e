import errno
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from raygleason.messages.errors import InputError, RaygleasonError
from raygleason.storage import location
from raygleason.storage.location import Location


def test_a_full_disk_is_named_and_spares_the_old_content(tmp_path, monkeypatch):
    file = Location.of(tmp_path / "a")
    file.write("old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RaygleasonError, match="the disk is full"):
        file.write("new")
    assert file.read() == b"old" and os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("uri", ["s3://key:hunter2@bucket/a", "s3://key:hun/ter2@bucket", "s3://b/a?secret=hunter2"])
def test_credentials_in_a_uri_are_refused_unrepeated(uri):
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID") as refusal:
        Location.of(uri)
    assert "ter2" not in str(refusal.value)


def test_a_public_google_bucket_is_read_without_credentials(tmp_path, monkeypatch):
    """Through Google's own client, pointed at a server on loopback."""
    requests = []

    class Bucket(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.headers.get("Authorization"))
            described = {"kind": "storage#object", "bucket": "public", "name": "a.txt", "size": "5", "generation": "1"}
            body = b"hello" if "alt=media" in self.path else json.dumps(described).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(location, "MACHINE_NAME_FILE", tmp_path / "machine")
    assert not location._has_google_credentials()
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        assert Location.of("gs://public/a.txt").filesystem.__reduce__()[1][0]["anonymous"]
        # Arrow holds the interpreter's lock while it waits, so the client has a process of its own.
        code = "from raygleason.storage.location import *; import raygleason.storage.location as module; "
        code += "module.MACHINE_NAME_FILE = Path('none'); print(Location.of('gs://public/a.txt').read())"
        assert subprocess.check_output([sys.executable, "-c", code], timeout=60) == b"b'hello'\n"
        assert set(requests) == {None}
        server.shutdown()
    (tmp_path / "machine").write_text("Google Compute Engine")
    assert location._has_google_credentials()
