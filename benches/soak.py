#!/usr/bin/env python3
"""Runs the agent for half an hour over plain files that change as a busy node's do.

Every cgroup changes every second and a tenth of them ten times a second, so the recorder fills,
and one pod is replaced each second. Usage: benches/soak.py BINARY [MINUTES]
"""

import gzip
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

PAGE = 4096
# The most that the agent's own page shows of one workload.
REPLICAS = 128
SETTLED = {
    "cpu.max": "50000 100000",
    "memory.max": "134217728",
    "memory.min": "0",
    "memory.low": "0",
    "memory.events": "low 0\nhigh 0\nmax 0\noom 0\noom_kill 0\noom_group_kill 0",
}


class Cgroup:
    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True)
        for name, text in SETTLED.items():
            (path / name).write_text(text)
        names = ("cpu.stat", "memory.current", "memory.stat", "cpu.pressure")
        self.files = [str(path / name) for name in names]
        self.usage = self.periods = self.stall = 0
        self.advance(in_detail=True)

    def advance(self, in_detail: bool) -> None:
        """Numbers are padded, so that one write replaces a file whole."""
        self.usage += random.randrange(2000, 40000)
        self.periods += 1
        self.stall += random.randrange(3000)
        anon = (16000 + random.randrange(200)) * PAGE
        texts = [
            f"usage_usec {self.usage:12}\nnr_periods {self.periods:9}\nnr_throttled 0\nthrottled_usec 0",
            f"{anon + 400 * PAGE:12}",
        ]
        if in_detail:
            texts.append(f"anon {anon:12}\ninactive_file {random.randrange(100) * PAGE:12}")
            texts.append(f"some total={self.stall:012}\nfull total={self.stall // 2:012}")
        for name, text in zip(self.files, texts, strict=False):
            file = os.open(name, os.O_WRONLY | os.O_CREAT)
            os.write(file, text.encode())
            os.close(file)


class Pod:
    def __init__(self, root: Path) -> None:
        self.uid = str(uuid.UUID(int=random.getrandbits(128)))
        self.ids = {name: random.randbytes(32).hex() for name in ("app", "sidecar")}
        self.path = root / f"kubepods/burstable/pod{self.uid}"
        self.cgroups = [Cgroup(self.path)] + [Cgroup(self.path / key) for key in self.ids.values()]

    def as_object(self, workload: str) -> dict[str, object]:
        resources = {"requests": {"cpu": "100m", "memory": "64Mi"}}
        specs = [{"name": name, "image": f"{name}:1", "resources": resources} for name in self.ids]
        statuses = [{"name": name, "containerID": key} for name, key in self.ids.items()]
        owner = {"kind": "StatefulSet", "name": workload, "controller": True}
        names = {"uid": self.uid, "namespace": "shop", "name": f"checkout-{self.uid[:15]}"}
        return {
            "metadata": {**names, "ownerReferences": [owner]},
            "spec": {"containers": specs},
            "status": {"containerStatuses": statuses},
        }

    def lose_a_process(self) -> None:
        events = SETTLED["memory.events"].replace("oom 0", "oom 1").replace("oom_kill 0", "oom_kill 1")
        for directory in (self.path / self.ids["app"], self.path):
            (directory / "memory.events").write_text(events)

    def remove(self) -> None:
        shutil.rmtree(self.path)


class Node:
    def __init__(self, home: Path, pods: int) -> None:
        self.root, self.names, self.ticks = home / "cgroup", home / "pods.json", 0
        self.pods = [Pod(self.root) for _ in range(pods)]
        self.visitor = Pod(self.root)
        items = [pod.as_object(f"checkout-{index // REPLICAS}") for index, pod in enumerate(self.pods)]
        self.names.write_text(json.dumps({"items": items}))

    def tick(self) -> None:
        self.ticks += 1
        for index, pod in enumerate(self.pods):
            in_detail = (self.ticks + index) % 10 == 0
            if in_detail or index % 10 == 0:
                for cgroup in pod.cgroups:
                    cgroup.advance(in_detail)
        if self.ticks % 10 == 0:
            self.visitor.remove()
            self.visitor = Pod(self.root)


class Agent:
    def __init__(self, command: str, node: Node, port: int) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        flags = [f"--cgroup-root={node.root}", f"--pods-file={node.names}", f"--listen=127.0.0.1:{port}"]
        words = [*shlex.split(command), *flags, "--log-level=warn"]
        self.process = subprocess.Popen(words, stdout=subprocess.DEVNULL)

    def scrape(self) -> list[str]:
        headers = {"Accept": "application/openmetrics-text", "Accept-Encoding": "gzip"}
        with self.opener.open(urllib.request.Request(f"{self.url}/metrics", headers=headers)) as answer:
            lines = gzip.decompress(answer.read()).decode().splitlines()
        return [line for line in lines if not line.startswith("#")]

    def mebibytes(self, key: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text().split()
        return int(status[status.index(key) + 1]) / 1024

    def row(self) -> str:
        series = self.scrape()
        own = dict(line.split(" ") for line in series if line.startswith("cgsight_agent_"))
        memory = [f"{self.mebibytes(key):.1f}" for key in ("VmRSS:", "RssFile:", "VmHWM:")]
        counts = [own[f"cgsight_agent_{name}"] for name in ("open_fds", "inotify_watches")]
        return " | ".join([*memory, *counts, str(len(series))])


def main(command: str, minutes: str = "30") -> None:
    random.seed(1)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        nodes = [Node(Path(home, str(pods)), pods) for pods in (250, 110)]
        agents = [
            Agent(f"{command} --state-dir={node.root.parent}/state", node, 9500 + len(node.pods))
            for node in nodes
        ]
        print("| Minute | Pods | Resident, MiB | Of it the binary | Peak | Descriptors | Watches | Series |")
        print("|---" * 8 + "|")
        started = time.monotonic()
        try:
            for tick in range(1, int(minutes) * 600 + 1):
                time.sleep(max(0, started + tick / 10 - time.monotonic()))
                for node, agent in zip(nodes, agents, strict=True):
                    if tick % 3000 == 0:
                        print(f"| {tick // 600} | {len(node.pods)} | {agent.row()} |", flush=True)
                    elif tick % 150 == 0:
                        agent.scrape()
                    node.tick()
        finally:
            for agent in agents:
                agent.process.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
