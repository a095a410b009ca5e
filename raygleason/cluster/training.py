"""Independent jobs, such as folds, run in parallel by the workers of one Ray Train run."""

import contextlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

from raygleason.cluster.jobs import run_in_processes, run_job
from raygleason.cluster.nodes import this_worker
from raygleason.cluster.retries import WorkerLost
from raygleason.cluster.sizing import TrainingPool
from raygleason.cluster.supervisor import supervise
from raygleason.cluster.worker import Job
from raygleason.messages.errors import RaygleasonError
from raygleason.storage.location import Location


def run_jobs(
    jobs: Sequence[Job], pool: TrainingPool, storage: Location, each_second: Callable[[], None], is_private: bool
) -> None:
    """Ray Train's own retries would ask for the same workers again, so a failure comes back to be sized anew."""
    # Ray Train frees a killed run's resources only where a dashboard is up, so we do. The last digits of its memory
    # tell its placement group from anyone else's.
    memory = int(pool.memory) - secrets.randbelow(1_000_000)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_placement_groups, memory)
        try:
            list(supervise(partial(_run_trainer, [ray.put(jobs)], pool, memory, storage), each_second))
        except KeyboardInterrupt:
            if is_private:  # it is about to stop, and a scheduler's SIGTERM may have ended it already
                cleanup.pop_all()
            raise


def _remove_placement_groups(memory: int) -> None:
    for group_id, group in placement_group_table().items():
        if group["state"] != "REMOVED" and any(each.get("memory") == memory for each in group["bundles"].values()):
            remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group_id)))


def _run_trainer(jobs: list[ray.ObjectRef], pool: TrainingPool, memory: int, storage: Location) -> Iterator[None]:
    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError

    # TorchTrainer would open a process group on every interface, and folds share no gradient.
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    scaling = ScalingConfig(  # type: ignore[call-arg]
        num_workers=pool.size,
        use_gpu=bool(pool.gpus),
        resources_per_worker={"CPU": pool.cpus, "GPU": pool.gpus, "memory": memory},
        placement_strategy="SPREAD",
        label_selector=pool.label_selector,
    )
    run = RunConfig(
        name=f"train-{memory}",
        storage_path=storage.path,
        storage_filesystem=storage.filesystem,
        failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
    )
    config = {"jobs": jobs[0], "pool": pool}
    try:
        DataParallelTrainer(_train_loop, train_loop_config=config, scaling_config=scaling, run_config=run).fit()
    except TrainingFailedError as error:
        causes = getattr(error, "worker_failures", {}).values()
        raise next((cause for cause in causes if isinstance(cause, RaygleasonError)), WorkerLost(str(error))) from None
    yield


def _train_loop(config: dict[str, Any]) -> None:
    """`ray.train.report` is a barrier, on which jobs of unequal length would hang. Each saves its own state instead."""
    from ray.train import get_context

    pool: TrainingPool = config["pool"]
    context, worker = get_context(), this_worker(pool.threads)
    jobs = ray.get(config["jobs"])[context.get_world_rank() :: context.get_world_size()]
    if min(len(jobs), pool.jobs_at_once) == 1:
        for job in jobs:
            run_job(job, worker)
    else:
        list(run_in_processes(jobs, worker, pool.jobs_at_once))
