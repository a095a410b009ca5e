import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real slides and tables, which is not part of the project."""
    if not os.environ.get("RAYGLEASON_TEST_DATA"):
        pytest.skip("RAYGLEASON_TEST_DATA is unset")
    return Path(os.environ["RAYGLEASON_TEST_DATA"])
