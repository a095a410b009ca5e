"""Independent jobs, shared out among the workers of one Ray Train run."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

from raygleason.cluster.conductor import conduct
from raygleason.cluster.nodes import this_worker
from raygleason.cluster.sizing import Pool
from raygleason.errors import RaygleasonError
from raygleason.stages.worker import Job
from raygleason.storage import Location


def share_out(jobs: Sequence[Job], pool: Pool, home: Location, each_second: Callable[[], None]) -> None:
    """Ray Train's own retries would ask for the same workers again, so a failure comes back to be sized anew."""
    # Ray Train frees a killed run's cores only where a dashboard is up, so we do. A token amount of memory tells its
    # placement group from anyone else's.
    mark = 1_000_000 + secrets.randbelow(1_000_000)
    config = {"jobs": ray.put(jobs), "threads": pool.threads}
    try:
        list(conduct(partial(_run_trainer, config, pool, mark, home), each_second))
    finally:
        for group_id, group in placement_group_table().items():
            if group["state"] != "REMOVED" and any(each.get("memory") == mark for each in group["bundles"].values()):
                remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group_id)))


def _run_trainer(config: dict[str, Any], pool: Pool, mark: int, home: Location) -> Iterator[None]:
    from ray.train import FailureConfig, RunConfig, ScalingConfig, WorkerGroupError

    # TorchTrainer would open a process group on every interface, and folds share no gradient.
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    scaling = ScalingConfig(
        num_workers=pool.size,
        use_gpu=bool(pool.gpus),
        resources_per_worker={"CPU": pool.cpus, "GPU": pool.gpus, "memory": mark},
        placement_strategy="SPREAD",
    )
    run = RunConfig(
        name=f"train-{mark}",
        storage_path=home.path,
        storage_filesystem=home.filesystem,
        failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
    )
    try:
        DataParallelTrainer(_work, train_loop_config=config, scaling_config=scaling, run_config=run).fit()
    except WorkerGroupError as error:
        ours = (cause for cause in error.worker_failures.values() if isinstance(cause, RaygleasonError))
        raise next(ours, error) from None
    yield


def _work(config: dict[str, Any]) -> None:
    """`ray.train.report` is a barrier, on which jobs of unequal length would hang. Each saves its own state instead."""
    import torch
    from ray.train import get_context
    from threadpoolctl import threadpool_limits

    context, worker = get_context(), this_worker(config["threads"])
    torch.set_num_threads(worker.threads)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with threadpool_limits(1, "blas"):
        for job in ray.get(config["jobs"])[context.get_world_rank() :: context.get_world_size()]:
            job.run(worker)
