"""A Ray cluster and an S3 server for tests, both on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import time

import psutil
import pyarrow.fs
from ray.cluster_utils import Cluster

SECRET = "a-secret-that-must-never-be-shown"
NODE = {"num_cpus": 1, "object_store_memory": 300 << 20}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


@contextlib.contextmanager
def ray_cluster(workers, dashboard_port=None):
    """A head that does no work, and these worker nodes."""
    head = NODE | {
        "num_cpus": 0,
        "num_gpus": 0,
        "include_dashboard": bool(dashboard_port),
        "dashboard_port": dashboard_port,
        "dashboard_agent_listen_port": free_ports(1)[0],  # any other Ray on this machine may hold the default
    }
    cluster = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=False)
    try:
        for worker in workers:
            cluster.add_node(**NODE | {"num_gpus": 0} | worker)
        yield cluster
    finally:
        cluster.shutdown()


def ray_workers(role):
    """Live Ray workers below this process whose title has this word."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "ray::" in (title := " ".join(process.cmdline()[:1])) and role in title:
                found.append(process)
    return found


@contextlib.contextmanager
def s3_server(weed, folder):
    """SeaweedFS with one bucket. Gives the environment that a client needs."""
    identity = {"name": "test", "credentials": [{"accessKey": "tester", "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    arguments = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    arguments += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256"]
    arguments += ["-master.peers=none", "-volume.max=40", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": SECRET}
    keys = {"access_key": "tester", "secret_key": SECRET, "region": "us-east-1"}
    store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True, **keys)

    def is_ready():
        with contextlib.suppress(OSError):
            store.create_dir("bucket")
            store.open_output_stream("bucket/.ready").close()
            return True

    with open(folder / "log", "w") as log, subprocess.Popen(arguments, stdout=log, stderr=log, cwd=folder) as server:
        try:
            wait_until(is_ready, 90)
            yield environment
        finally:
            server.kill()


def processes_marked(mark):
    """Live processes that inherited this value in their environment, whoever their parent now is."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and mark in process.environ().values():
                found.append(process)
    return found


def waiting_jobs(folder, count, at_once):
    """Jobs that each wait until `at_once` have started. The class is made here so that Ray sends it whole."""

    class Waiting:
        steps = 1

        def __init__(self, number):
            self.result = folder / f"result-{number}"

        def run(self, worker):
            (folder / f"started-{self.result.name}-{os.getpid()}").touch()
            while len(list(folder.glob("started-*"))) < at_once:
                time.sleep(0.05)
            self.result.write_text(json.dumps(vars(worker) | {"visible": os.environ.get("CUDA_VISIBLE_DEVICES")}))

        def is_done(self):
            return self.result.exists()

        steps_done = is_done

        def seen(self):
            return json.loads(self.result.read_text())

    return [Waiting(number) for number in range(count)]
