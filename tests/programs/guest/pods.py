"""Stands in for the kubelet and the runtime: real cgroups and namespaces, a pods file, and the agent."""

import contextlib
import hashlib
import itertools
import json
import os
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

MIB = 1 << 20
AGENT_PORT = 9753
PODS_FILE = Path("/tmp/pods.json")
KUBEPODS = Path("/sys/fs/cgroup/kubepods")
PATH = "/kit:/apps:/opt/node/bin:/opt/dotnet:/usr/lib/postgresql/15/bin:/usr/sbin:/usr/bin"
HASH = "7d9f8b6c4"
ENTER = """echo 0 >"$0/cgroup.procs"; exec unshare -Cim sh -c '
    busybox umount /sys/fs/cgroup && busybox mount -t cgroup2 none /sys/fs/cgroup && exec "$@"' - "$@" """

objects: dict[str, dict[str, Any]] = {}
lock = threading.RLock()
ports = itertools.count(8000)


@dataclass(frozen=True)
class Spec:
    """One container. Memory is in MiB and CPU in cores. {port} in the command is filled in."""

    image: str
    command: list[str]
    memory: int
    env: dict[str, str] = field(default_factory=dict)
    memory_request: int | None = None
    cpu: float | None = None
    cpu_request: float = 0.25
    cpuset: str | None = None
    oom_group: bool = True
    port: int | None = None
    # The image's entry point has the command, so the pod's spec does not show it.
    hides_command: bool = False


def now() -> str:
    return time.strftime("%FT%TZ", time.gmtime())


def say(name: str, text: str) -> None:
    with lock:
        print(f"[{time.monotonic():4.0f}] {name}: " + text.strip().replace("\n", "\n         "))


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    ).stdout


def get(port: int, path: str) -> str | None:
    """The body, however long the emulator takes over it, or None if the request failed."""
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().decode().partition("\r\n\r\n")
        if head[9:11] == "20":
            return body
    return None


def branch(path: Path) -> None:
    path.mkdir()
    (path / "cgroup.subtree_control").write_text("+cpu +cpuset +memory +io +pids")


def as_list(items: list[dict[str, Any]]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def publish() -> None:
    with lock:
        Path("/tmp/next").write_text(as_list(list(objects.values())))
        os.rename("/tmp/next", PODS_FILE)


def start_node() -> None:
    os.environ["PATH"] = PATH
    branch(KUBEPODS)
    branch(KUBEPODS / "burstable")
    publish()


@contextlib.contextmanager
def agent(own_flags: str) -> Iterator[None]:
    flags = f"--pods-file {PODS_FILE} --node-name n --cpu-budget 1 {own_flags}"
    with subprocess.Popen(f"exec cgsight agent {flags} >>/out/agent.log 2>&1", shell=True) as process:
        while process.poll() is None and get(AGENT_PORT, "/readyz") is None:
            time.sleep(1)
        try:
            yield
        finally:
            process.kill()


class Pod:
    """It runs inside `with`. A container that dies is left waiting in its back-off."""

    def __init__(self, name: str, spec: Spec, workload: str = "", revision: str = HASH) -> None:
        self.workload, self.revision = workload or name, revision
        self.name, self.spec, self.port = name, spec, spec.port or next(ports)
        self.uid, self.started = str(uuid.uuid5(uuid.NAMESPACE_DNS, name)), now()
        self.command = [word.replace("{port}", str(self.port)) for word in spec.command]
        self.env = {"PORT": str(self.port)} | spec.env
        self.cgroup = KUBEPODS / ("" if spec.cpuset else "burstable") / f"pod{self.uid}"
        self.app = self.cgroup / hashlib.sha256(name.encode()).hexdigest()
        self.log = Path(f"/out/{name}.log")
        self.exit: int | None = None

    def __enter__(self) -> Self:
        branch(self.cgroup)
        self.app.mkdir()
        for cgroup in self.cgroup, self.app:
            (cgroup / "memory.max").write_text(f"{self.spec.memory}M")
            # The static CPU manager sets no quota on CPUs that a container has to itself.
            quota = None if self.spec.cpuset else self.spec.cpu
            (cgroup / "cpu.max").write_text(str(round(quota * 1e5)) if quota else "max")
            (cgroup / "cpu.weight").write_text("10")
        (self.app / "memory.oom.group").write_text(str(int(self.spec.oom_group)))
        (self.app / "cpuset.cpus").write_text(self.spec.cpuset or "\n")
        with self.log.open("a") as log:
            command = ["sh", "-c", ENTER, str(self.app), *self.command]
            env = self.env | {"PATH": PATH}
            self.process = subprocess.Popen(
                command, env=env, cwd="/tmp", stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.report({"running": {"startedAt": self.started}}, {})
        self.keeper = threading.Thread(target=self.keep, daemon=True)
        self.keeper.start()
        while self.exit is None and not self.listens():
            time.sleep(1)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.keeper.join()
        self.cgroup.rmdir()
        with lock:
            del objects[self.name]
            publish()
        # The host's copy, even if the run is cut short.
        run("sh", "-c", "tar -C /out -c . | dd of=/dev/out bs=1M conv=fsync")

    def listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def container(self) -> dict[str, Any]:
        spec = self.spec
        limits = {"memory": f"{spec.memory}Mi"} | ({"cpu": f"{round(spec.cpu * 1000)}m"} if spec.cpu else {})
        requests = {
            "memory": f"{spec.memory_request or spec.memory}Mi",
            "cpu": f"{round(spec.cpu_request * 1000)}m",
        }
        return {
            "name": "app",
            "image": spec.image,
            **({} if spec.hides_command else {"command": self.command[:1], "args": self.command[1:]}),
            "env": [{"name": name, "value": value} for name, value in self.env.items()],
            "resources": {"requests": limits if spec.cpuset else requests, "limits": limits},
        }

    def report(self, state: dict[str, Any], last_state: dict[str, Any]) -> None:
        status = {
            "name": "app",
            "image": self.spec.image,
            "ready": "running" in state,
            "restartCount": 0,
            "containerID": "containerd://" + self.app.name,
            "state": state,
            "lastState": last_state,
        }
        owner = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": f"{self.workload}-{self.revision}",
            "uid": self.uid,
        }
        metadata = {
            "name": self.name,
            "namespace": "default",
            "uid": self.uid,
            "creationTimestamp": self.started,
            "labels": {"pod-template-hash": self.revision},
            "ownerReferences": [{**owner, "controller": True}],
        }
        qos_class = "Guaranteed" if self.spec.cpuset else "Burstable"
        with lock:
            objects[self.name] = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": metadata,
                "spec": {"nodeName": "n", "containers": [self.container()]},
                "status": {"phase": "Running", "qosClass": qos_class, "containerStatuses": [status]},
            }
            publish()

    def keep(self) -> None:
        code = self.process.wait()
        reason = "OOMKilled" if self.stat("memory.events")["oom_kill"] else "Error"
        (self.app / "cgroup.kill").write_text("1")
        time.sleep(0.5)
        while self.stat("cgroup.events")["populated"]:
            time.sleep(0.5)
        self.app.rmdir()
        code = 128 - code if code < 0 else code
        times = {"startedAt": self.started, "finishedAt": now()}
        ended = {"reason": reason, "exitCode": code, "containerID": "containerd://" + self.app.name, **times}
        self.report({"waiting": {"reason": "CrashLoopBackOff"}}, {"terminated": ended})
        self.exit = code

    def stat(self, file: str, cgroup: Path | None = None) -> dict[str, int]:
        lines = ((cgroup or self.app) / file).read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}

    def kills(self) -> int:
        return self.stat("memory.events", self.cgroup)["oom_kill"]

    def peak(self) -> int:
        return int((self.cgroup / "memory.peak").read_text()) // MIB
