import os
import subprocess
import sys

import pytest

from raygleason.cluster.retries import NodeLost, RetryBudget, WorkerLost, classified_errors
from raygleason.messages.errors import InputError, RaygleasonError


def attempts(*outcomes):
    """Each outcome is how much an attempt finishes, and the error that ends it."""
    left = [10]
    retries = RetryBudget(lambda: left[0])
    for finished, error in outcomes:
        with retries.attempt():
            left[0] -= finished
            if error:
                raise error
    return retries


def test_three_losses_with_no_progress_end_the_work_with_the_last_cause():
    with pytest.raises(RaygleasonError, match=r"(?s)3 times with no progress.*third"):
        attempts((0, WorkerLost("first")), (0, WorkerLost("second")), (0, WorkerLost("third")))


def test_progress_renews_the_budget():
    assert attempts(*[(0, WorkerLost()), (0, WorkerLost()), (1, WorkerLost("last"))] * 5).last_cause == "last"


def test_lost_nodes_are_never_counted():
    assert attempts((0, WorkerLost("out of memory")), *[(0, NodeLost())] * 20).last_cause == ""


def test_an_attempt_that_ends_quietly_with_work_left_counts_as_a_loss():
    with pytest.raises(RaygleasonError, match="work left"):
        attempts(*[(0, None)] * 3)


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (InputError("as it is"), InputError, "^as it is$"),
        (ConnectionResetError("the store"), WorkerLost, "the store"),
        (RuntimeError("CUDA out of memory"), WorkerLost, "out of memory"),
        (KeyError("oops"), RaygleasonError, "(?s)A bug in raygleason.*KeyError: 'oops'"),
    ],
)
def test_only_what_a_retry_may_mend_is_retried(error, kind, words):
    with pytest.raises(kind, match=words), classified_errors():
        raise error


def test_the_suite_would_notice_a_deprecated_ray_call_in_another_process(tmp_path):
    code = "from ray.util.annotations import Deprecated; Deprecated(warning=True)(lambda: None)()"
    environment = os.environ | {"RAYGLEASON_TEST_DEPRECATIONS": str(tmp_path / "log")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
    assert "RayDeprecationWarning" in (tmp_path / "log").read_text()
