"""Runs a command in this network namespace, which must have loopback alone, and prints what it did to the network."""

import contextlib
import fcntl
import json
import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time

import psutil

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
requests = []


class Recorder(socketserver.StreamRequestHandler):
    def handle(self):
        requests.append(self.rfile.readline().decode(errors="replace"))


def unroutable_packets():
    """The kernel counts what a client sends past the proxy."""
    with open("/proc/net/snmp") as snmp:
        names, values = snmp.readline().split(), snmp.readline().split()
    return int(values[names.index("OutNoRoutes")])


def refuses_strangers(gcs):
    """Whether a client with no token is kept out."""
    port = next(each.laddr.port for each in gcs.net_connections() if each.status == "LISTEN")
    code = f"import ray; print(ray._raylet.GcsClient(address='127.0.0.1:{port}').internal_kv_keys(b'', None, 5))"
    tried = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    return tried.returncode != 0 and "uthenticat" in tried.stderr


assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == []
with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{proxy.server_address[1]}"
proxies = {name: url for base in ("http_proxy", "https_proxy") for name in (base, base.upper())}
process = psutil.Popen(sys.argv[1:], env=os.environ | proxies | {"no_proxy": "127.0.0.1,localhost"}, stdout=sys.stderr)

listening, titles, guarded = set(), set(), None
while process.poll() is None:
    listening |= {each.laddr.ip for each in psutil.net_connections() if each.status == "LISTEN"}
    family = {}
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            family[" ".join(child.cmdline()[:1])] = child
    titles |= family.keys()
    if guarded is None and any("MapWorker" in title for title in family):
        guarded = refuses_strangers(next(child for title, child in family.items() if title.endswith("gcs_server")))
        open(os.path.join(os.environ["HOME"], "checked"), "w").close()
    time.sleep(0.2)
seen = {"requests": requests, "unroutable": unroutable_packets(), "listening": sorted(listening), "guarded": guarded}
print(json.dumps(seen | {"status": process.returncode, "trained": any("TrainWorker" in title for title in titles)}))
