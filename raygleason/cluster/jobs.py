"""Running jobs on one machine, inside a Ray Train worker or with no Ray at all."""

from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed

from loky import BrokenProcessPool

from raygleason.cluster.isolation import process_pool
from raygleason.cluster.retries import WorkerLost, classified_errors
from raygleason.cluster.worker import Job, Worker, collect_garbage_rarely


def run_in_processes(jobs: Sequence[Job], worker: Worker, at_once: int) -> Iterator[None]:
    """Yields as each is done. They need a process each, since PyTorch's generators are global."""
    with process_pool(min(len(jobs), at_once)) as processes:
        try:
            for future in as_completed([processes.submit(run_job, job, worker) for job in jobs]):
                yield future.result()
        except BrokenProcessPool as error:
            raise WorkerLost(f"A job's process died, and may have run out of memory: {error}") from None


def run_job(job: Job, worker: Worker) -> None:
    collect_garbage_rarely()
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(worker.threads)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with classified_errors(), threadpool_limits(1, "blas"):
        job.run(worker)
