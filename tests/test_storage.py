import errno
import os

import pytest

from raygleason.messages.errors import InputError, RaygleasonError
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
