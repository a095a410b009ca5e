import subprocess
import sys

import pandas as pd
import pytest

from raygleason.messages.errors import InputError
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location

HOLDER = """
import sys, time
from raygleason.runs.folder import RunFolder
from raygleason.storage.location import Location
with RunFolder(Location.of(sys.argv[1])).open_for_writing("training"):
    print(flush=True)
    time.sleep(600)
"""


def assert_held_until_killed(uri):
    folder = RunFolder(Location.of(uri))
    with subprocess.Popen([sys.executable, "-c", HOLDER, uri], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another raygleason command"), folder.open_for_writing("training"):
            pass
        holder.kill()
    with folder.open_for_writing("training"):
        assert folder.info()["kind"] == "training"


def test_a_folder_in_use_is_refused_but_a_killed_run_blocks_nothing(tmp_path):
    assert_held_until_killed(str(tmp_path))


def test_nothing_of_anothers_is_overwritten(tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/config.yaml").write_text("mine")
    with (
        pytest.raises(InputError, match="not ours"),
        RunFolder(Location.of(tmp_path / "theirs")).open_for_writing("training"),
    ):
        pass
    folder = RunFolder(Location.of(tmp_path / "ours"))
    with folder.open_for_writing("training"):
        pass
    with pytest.raises(InputError, match="holds a training run"), folder.open_for_writing("prediction"):
        pass


def test_a_csv_keeps_formulas_as_text_and_numbers_as_numbers(tmp_path):
    ids = ["=1+1", "+1", "-1", "@x", " =1", "a;=1", "3+4"]
    RunFolder(Location.of(tmp_path)).write_table("t", pd.DataFrame({"id": ids, "p": -0.5}), csv=True)
    saved = pd.read_csv(tmp_path / "t.csv")
    assert list(saved["id"]) == ["'=1+1", "'+1", "'-1", "'@x", "' =1", "a;'=1", "3+4"] and (saved["p"] == -0.5).all()
    assert list(pd.read_parquet(tmp_path / "t.parquet")["id"]) == ids
