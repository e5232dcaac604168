#!/usr/bin/env python3
"""Runs the commands and the page over 100 and 1,000 nodes of 30 pods, with 256 descriptors.

Usage: benches/fleet.py BINARY

One real agent replays a recording of a node. A stand-in for the API server lists that node's pods
again for each node, and answers each port-forward with what the agent said, under that node's names.
"""

import base64
import contextlib
import functools
import gzip
import hashlib
import http.server
import json
import os
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

FIXTURES = Path(__file__).parent.parent / "tests/fixtures/on-call"
PODS, REPLICAS, HUNG = 30, 10, 10
MOST_MIB, MOST_GROWTH, TIMEOUT = 256, 11, 20
LONGEST_URL = 8192
# In the recording's names, for each node to replace.
NUMBER, GROUP = "zzzz", "yyy"
NODE = f"ip-10-0-{NUMBER}.eu-central-1.compute.internal"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
Json = dict[str, Any]


def of_node(text: str, number: int) -> str:
    return text.replace(NUMBER, f"{number:04}").replace(GROUP, f"{number // REPLICAS:03}")


def full_node(recording: Path) -> list[str]:
    """Fills a node with copies of the staged pods, most of them in trouble. Gives their API objects."""
    with gzip.open(FIXTURES / "staged.cgsight", "rt") as file:
        lines = [next(iter(json.loads(line.replace('"localhost"', f'"{NODE}"')).items())) for line in file]
    with gzip.open(FIXTURES / "staged.json.gz", "rt") as file:
        objects = {it["metadata"]["uid"]: it for it in json.load(file)["items"] if it["kind"] == "Pod"}
    uids = sorted({body["uid"] for kind, body in lines if kind == "pod"} & objects.keys())
    owners = {body["id"]: body["pod_uid"] for kind, body in lines if kind == "cgroup" and body["pod_uid"]}

    def copies(uid: str, body: Json) -> Iterator[tuple[int, str, Json]]:
        for copy in range(uids.index(uid), PODS, len(uids)) if uid in uids else ():
            text = json.dumps(body).replace(uid, f"{copy:08}-{NUMBER}{uid[13:]}")
            yield copy, f"app{copy}-{GROUP}", json.loads(text)

    with recording.open("w") as out:
        for place, (kind, body) in enumerate(lines):
            is_of_cgroup = kind in ("cgroup", "samples")
            uid = (
                owners.get(body["id"])
                if is_of_cgroup
                else body["uid"]
                if kind in ("pod", "incident")
                else None
            )
            if not uid:
                print(json.dumps({kind: body}), file=out)
                continue
            for copy, workload, own in copies(uid, body):
                for field in ("id", "parent", "cgroup_id"):
                    if own.get(field) in owners:
                        own[field] += 1000 * copy
                if not is_of_cgroup:
                    own["name" if kind == "pod" else "pod"] = f"{workload}-5d8-{NUMBER}"
                    own |= {"workload": workload, "workload_type": "Deployment"}
                if kind == "incident":
                    own["id"] = place * PODS + copy
                print(json.dumps({kind: own}), file=out)
    pods = []
    for _, workload, pod in (copy for uid in uids for copy in copies(uid, objects[uid])):
        owner = {"kind": "ReplicaSet", "name": f"{workload}-5d8", "controller": True, "apiVersion": "apps/v1"}
        pod["metadata"] |= {"name": f"{workload}-5d8-{NUMBER}", "ownerReferences": [owner]}
        pod["metadata"]["labels"] = {"pod-template-hash": "5d8"}
        pod["spec"]["nodeName"] = NODE
        pods.append(json.dumps(pod))
    return pods


class Cluster(http.server.ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, agent: str, pods: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.agent, self.pods, self.nodes = agent, pods, 0
        self.hung: range = range(0)
        self.asking = threading.Lock()
        self.ask = functools.cache(self.ask_agent)

    def ask_agent(self, path: str) -> tuple[str, bytes]:
        with urllib.request.urlopen(self.agent + path) as answer:
            body: bytes = answer.read()
        return body.decode(), gzip.compress(body, 1)

    def answer(self, path: str, node: int) -> bytes:
        with self.asking:
            text, packed = self.ask(path)
        # Samples are matched to their pods by id.
        body, encoding = (
            (packed, "gzip") if "/samples" in path else (of_node(text, node).encode(), "identity")
        )
        return (
            f"HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Cluster

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if len(self.path) > LONGEST_URL:
            self.send_error(414)
        elif url.path.endswith("/portforward"):
            with contextlib.suppress(OSError, ValueError):
                self.forward(int(url.path.split("/")[-2]))
            self.close_connection = True
        else:
            items, more = self.page(query) if url.path.endswith("/pods") else ([], "")
            body = f'{{"metadata": {{"continue": "{more}"}}, "items": [{",".join(items)}]}}'.encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def page(self, query: dict[str, str]) -> tuple[list[str], str]:
        nodes, fields = range(self.server.nodes), query.get("fieldSelector", "")
        if "labelSelector" in query:
            spec = {"nodeName": NODE, "containers": [{"name": "agent"}]}
            agent = {
                "metadata": {"namespace": "cgsight", "name": NUMBER},
                "spec": spec,
                "status": {"phase": "Running"},
            }
            text = json.dumps(agent)
            return [of_node(text, n) for n in nodes if not fields or of_node(NODE, n) in fields], ""
        first = int(query.get("continue", 0))
        listed = [n for n in nodes[first : first + 8] if of_node(NODE, n) not in fields]
        pods = [of_node(pod, n) for n in listed for pod in self.server.pods]
        if first == 0:
            metadata = {"namespace": "on-call", "name": "pending", "uid": "pending"}
            status = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]}
            pods.append(
                json.dumps(
                    {"metadata": metadata, "spec": {"containers": [{"name": "app"}]}, "status": status}
                )
            )
        return pods, str(first + 8) if first + 8 < len(nodes) else ""

    def send_frame(self, payload: bytes) -> None:
        self.wfile.write(struct.pack("!BBQ", 0x82, 127, len(payload)) + payload)

    def forward(self, node: int) -> None:
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Protocol: v4.channel.k8s.io\r\nSec-WebSocket-Accept: %b\r\n\r\n"
            % base64.b64encode(proof)
        )
        for channel in (0, 1):
            self.send_frame(struct.pack("<BH", channel, 9753))
        request = b""
        while True:
            opcode, length = self.rfile.read(2)
            if opcode & 0xF == 8:
                return
            length = int.from_bytes(self.rfile.read(2)) if length & 0x7F == 126 else length & 0x7F
            mask = self.rfile.read(4)
            request += bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(length)))[1:]
            if request.endswith(b"\r\n\r\n") and node not in self.server.hung:
                self.send_frame(b"\0" + self.server.answer(request.split()[1].decode(), node))
                request = b""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} | {self.cpu_seconds:.1f} | {self.mib:.0f}"


def start(binary: str, kubeconfig: Path, arguments: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        ["/bin/sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", binary, *arguments.split()],
        env={"KUBECONFIG": str(kubeconfig)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process: "subprocess.Popen[str]", started: float) -> Cost:
    output = process.stdout.read() if process.stdout else ""
    _, _, usage = os.wait4(process.pid, 0)
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def first_url(process: "subprocess.Popen[str]") -> str:
    words = (word for line in process.stdout or () for word in line.split())
    return next(word for word in words if word.startswith("http://"))


def whole_page(binary: str, kubeconfig: Path) -> tuple[Json, Cost]:
    started, page = time.monotonic(), start(binary, kubeconfig, "ui --listen 127.0.0.1:0")
    try:
        url, browser = first_url(page), urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        browser.open(url).close()
        while (view := json.load(browser.open(f"http://{urlsplit(url).netloc}/ui/overview")))["is_filling"]:
            time.sleep(1)
    finally:
        page.terminate()
    return view, finish(page, started)


def measure(binary: str, kubeconfig: Path, cluster: Cluster) -> list[str]:
    """Gives the targets that were missed."""
    misses = []
    print("| Command | Nodes | Hung | Seconds | CPU seconds | Peak MiB |\n|---|---|---|---|---|---|")
    for command in ("explain -A", "incidents -A", "top -A -o text"):
        costs = []
        for nodes, hung in ((1, 0), (100, 0), (1000, 0), (100, HUNG)):
            cluster.nodes, cluster.hung = nodes, range(0, nodes, nodes // hung) if hung else range(0)
            cost = finish(start(binary, kubeconfig, command), time.monotonic())
            if (
                cost.output.count("cannot read") != hung
                or f"app0-{(nodes - 1) // REPLICAS:03}" not in cost.output
            ):
                misses.append(f"{command} on {nodes} nodes says {cost.output[-500:]}")
            # The first run has the agent work out its answers.
            if nodes > 1:
                print(f"| `{command}` | {nodes} | {hung} | {cost} |")
                costs.append(cost)
        few, many, with_hung = costs
        met = {
            "memory": many.mib <= MOST_MIB,
            "growth": many.seconds <= MOST_GROWTH * few.seconds,
            "hung nodes": with_hung.seconds - few.seconds < 1.5 * TIMEOUT,
        }
        misses += [f"{command}: {target}" for target, is_met in met.items() if not is_met]
    cluster.nodes, cluster.hung = 1000, range(0)
    view, cost = whole_page(binary, kubeconfig)
    print(f"| `ui` | 1000 | 0 | {cost} |")
    heard = sum(1 for node in view["nodes"] if node["capacity"])
    if heard != 1000 or not any(row["workload"]["name"] == "pending" for row in view["workloads"]):
        misses.append(f"the page has {heard} nodes or no Pending pod: {view['unread']}")
    return misses


def main() -> None:
    binary = sys.argv[1]
    with tempfile.TemporaryDirectory() as directory:
        recording, kubeconfig = Path(directory, "node.cgsight"), Path(directory, "kubeconfig")
        pods = full_node(recording)
        with recording.open() as file:
            header = json.loads(file.readline())["cgsight_recording"]
        end = f"{header['until'] - header['from']}ms"
        agent = start(binary, kubeconfig, f"demo --listen 127.0.0.1:0 --recording {recording} --at {end}")
        try:
            cluster = Cluster(first_url(agent).rstrip("/"), pods)
            threading.Thread(target=cluster.serve_forever, daemon=True).start()
            config = {
                "current-context": "bench",
                "clusters": [
                    {"name": "bench", "cluster": {"server": f"http://127.0.0.1:{cluster.server_port}"}}
                ],
                "users": [{"name": "bench", "user": {}}],
                "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            }
            kubeconfig.write_text(json.dumps(config))
            misses = measure(binary, kubeconfig, cluster)
        finally:
            agent.terminate()
    sys.exit("\n".join(["Missed:", *misses]) if misses else 0)


if __name__ == "__main__":
    main()
