"""Independent jobs, shared out among the workers of one Ray Train run."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
import ray.train

# TorchTrainer would open a process group on every interface, and folds share no gradient.
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raygleason.cluster.nodes import this_worker
from raygleason.cluster.session import WorkLost
from raygleason.cluster.sizing import Pool
from raygleason.errors import RaygleasonError
from raygleason.stages.worker import Job
from raygleason.storage import Location


def share_out(jobs: Sequence[Job], pool: Pool, home: Location, poll: Callable[[], None]) -> None:
    """Ray Train's own retries would ask for the same workers again, so a failure comes back to be sized anew."""
    trainer = DataParallelTrainer(
        _work,
        train_loop_config={"jobs": ray.put(jobs), "threads": pool.threads},
        scaling_config=ray.train.ScalingConfig(
            num_workers=pool.size,
            use_gpu=bool(pool.gpus),
            resources_per_worker={"CPU": pool.cpus, "GPU": pool.gpus},
            placement_strategy="SPREAD",
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex[:8]}",
            storage_path=home.path,
            storage_filesystem=home.filesystem,
            failure_config=ray.train.FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
        ),
    )
    try:
        with _polling(poll):
            trainer.fit()
    except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
        for cause in getattr(error, "worker_failures", {}).values():
            if isinstance(cause, RaygleasonError):
                raise cause from None
        raise WorkLost(str(error)) from error


def _work(config: dict[str, Any]) -> None:
    """`ray.train.report` is a barrier, on which jobs of unequal length would hang. Each saves its own state instead."""
    import torch
    from threadpoolctl import threadpool_limits

    context, worker = ray.train.get_context(), this_worker(config["threads"])
    torch.set_num_threads(worker.threads)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with threadpool_limits(1, "blas"):
        for job in ray.get(config["jobs"])[context.get_world_rank() :: context.get_world_size()]:
            job.run(worker)


@contextlib.contextmanager
def _polling(poll: Callable[[], None]) -> Iterator[None]:
    finished = threading.Event()

    def loop() -> None:
        while not finished.wait(1):
            with contextlib.suppress(OSError):  # only the progress bar depends on it
                poll()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
