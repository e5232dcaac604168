#!/usr/bin/env python3
"""Leaks and warm-ups, which take too long in the guest.

The programs run on this host under no limit, and are told of one by a flag. Their anonymous memory is copied
twice a second into a plain directory that the agent reads as a cgroup tree.
One that passes its limit is stopped.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import subprocess
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BUILT = Path(os.environ.get("PROGRAMS_DIR", "/var/tmp/cgsight-programs"))
APPS = BUILT / "root/apps"
SERIAL, G1 = "-XX:+UseSerialGC -XX:MaxRAMPercentage=75", "-XX:+UseG1GC -XX:MaxRAMPercentage=75"
FILLS = " -XX:InitialRAMPercentage=75"
NO_CACHE = "file 0\nshmem 0\ninactive_file 0\nactive_file 0\nslab_reclaimable 0"
NO_EVENTS = "low 0\nhigh 0\nmax 0\noom 0\noom_kill 0"


@dataclass(frozen=True)
class Server:
    limit: int
    image: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)


def jvm(limit: int, flags: str) -> Server:
    command = f"java -XX:MaxRAM={limit}m -XX:+ExitOnOutOfMemoryError -Xlog:gc {flags}".split()
    return Server(limit, "eclipse-temurin:17-jre", [*command, "-cp", str(APPS), "App"])


def go(**env: str) -> Server:
    return Server(256, "registry.example/go-server:1", [f"{APPS}/server"], env)


NODE = Server(512, "node:22-slim", [f"{BUILT}/node/bin/node", "--max-old-space-size=256", f"{APPS}/app.js"])
# The server, its live MiB, and the request that it gets twice a second.
CASES = {
    "jvm-75-healthy": (jvm(512, SERIAL), 100, "/0/1024/256/0"),
    "jvm-75-xms-healthy": (jvm(512, SERIAL + FILLS), 60, "/0/2048/208/0"),
    "jvm-g1-xms-healthy": (jvm(512, G1 + FILLS), 100, "/0/192/64/0"),
    "jvm-quiet-healthy": (jvm(512, "-XX:+UseSerialGC -Xms384m -Xmx384m"), 200, "/0/96/0/0"),
    "jvm-75-leak": (jvm(512, SERIAL), 40, "/0/1024/0/160"),
    "jvm-75-xms-leak": (jvm(512, SERIAL + FILLS), 40, "/0/1024/0/160"),
    "jvm-g1-leak": (jvm(512, G1), 40, "/0/1024/0/160"),
    "jvm-default-leak": (jvm(1024, "-XX:+UseSerialGC"), 40, "/0/1024/0/96"),
    "go-healthy": (go(), 100, "/0/320/0/0"),
    "go-memlimit-healthy": (go(GOMEMLIMIT="230MiB"), 150, "/0/320/0/0"),
    "go-gc-off-healthy": (go(GOMEMLIMIT="230MiB", GOGC="off"), 40, "/0/160/0/0"),
    "go-leak": (go(), 20, "/0/1024/0/64"),
    "go-memlimit-leak": (go(GOMEMLIMIT="230MiB"), 20, "/0/1024/0/96"),
    "node-healthy": (NODE, 120, "/0/512/128/0"),
    "node-leak": (NODE, 20, "/0/512/0/112"),
}


def write_use(cgroup: Path, anon: int, cpu_usec: int) -> None:
    """In place and at a fixed width, since the agent keeps the files open."""
    for name, text in {
        "cpu.stat": f"usage_usec {cpu_usec:012}\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0",
        "memory.current": f"{anon:012}",
        "memory.stat": f"anon {anon:012}\n{NO_CACHE}",
    }.items():
        with open(os.open(cgroup / name, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
            file.write(text + "\n")


def make_cgroup(cgroup: Path, limit: int | None) -> None:
    cgroup.mkdir(parents=True, exist_ok=True)
    for name, text in {
        "cgroup.controllers": "cpu memory",
        "cgroup.events": "populated 1\nfrozen 0",
        "cpu.max": "max 100000",
        "cpu.weight": "10",
        "memory.events": NO_EVENTS,
        "memory.events.local": NO_EVENTS,
        "memory.high": "max",
        "memory.max": str(limit << 20) if limit else "max",
    }.items():
        (cgroup / name).write_text(text + "\n")
    write_use(cgroup, 0, 0)


def pod_object(name: str, server: Server, cgroup: Path) -> dict[str, Any]:
    memory = {"memory": f"{server.limit}Mi"}
    container = {
        "name": "app",
        "image": server.image,
        "command": [Path(word).name for word in server.command],
        "env": [{"name": name, "value": value} for name, value in server.env.items()],
        "resources": {"requests": memory, "limits": memory},
    }
    status = {
        "name": "app",
        "ready": True,
        "containerID": f"containerd://{cgroup.name}",
        "state": {"running": {}},
    }
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "uid": cgroup.parent.name.removeprefix("pod")},
        "spec": {"nodeName": "n", "containers": [container]},
        "status": {"phase": "Running", "qosClass": "Burstable", "containerStatuses": [status]},
    }


def anonymous_bytes(process: "subprocess.Popen[bytes]") -> int | None:
    if process.poll() is not None:
        return None
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) << 10 if found else None


class Mirror:
    def __init__(self, args: argparse.Namespace, children: contextlib.ExitStack) -> None:
        self.args, self.children, self.began = args, children, time.time()
        self.parents = [args.out / "tree" / path for path in ("", "kubepods", "kubepods/burstable")]
        self.running: dict[str, tuple[subprocess.Popen[bytes], Path]] = {}
        self.said: dict[str, tuple[str, str]] = {}
        self.worst: dict[str, set[str]] = {name: set() for name in CASES}

    def spawn(self, name: str, command: list[str], env: dict[str, str]) -> "subprocess.Popen[bytes]":
        with (self.args.out / f"{name}.log").open("w") as log:
            env = env | {"PATH": os.environ["PATH"]}
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=self.args.out)
        self.children.callback(process.kill)
        return process

    def start(self) -> None:
        for parent in self.parents:
            make_cgroup(parent, None)
        pods, seconds = [], str(self.args.minutes * 60)
        for port, (name, (server, live, path)) in enumerate(CASES.items(), self.args.port + 1):
            pod = self.parents[-1] / f"pod{uuid.uuid5(uuid.NAMESPACE_DNS, name)}"
            cgroup = pod / hashlib.sha256(name.encode()).hexdigest()
            make_cgroup(pod, server.limit)
            make_cgroup(cgroup, server.limit)
            pods.append(pod_object(name, server, cgroup))
            env = server.env | {"PORT": str(port), "LIVE_MIB": str(live)}
            self.running[name] = self.spawn(name, server.command, env), cgroup
            self.spawn(
                f"{name}-load", [f"{APPS}/load", f"http://127.0.0.1:{port}{path}", "2", "1", seconds], {}
            )
        (self.args.out / "pods.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
        )
        flags = "agent --cgroup-root tree --pods-file pods.json --node-name n --interval 500ms --listen"
        self.spawn("agent", [self.args.cgsight, *flags.split(), f"127.0.0.1:{self.args.port}"], {})

    def say(self, name: str, text: str) -> None:
        print(f"[{(time.time() - self.began) / 60:4.1f} min] {name}: {text}", flush=True)

    def copy(self) -> None:
        # 20m each, since the agent reads memory only where CPU time is spent.
        cpu_usec = int((time.time() - self.began) * 20_000)
        for name, (process, cgroup) in list(self.running.items()):
            anon = anonymous_bytes(process)
            if anon is None or anon > CASES[name][0].limit << 20:
                self.say(
                    name, f"TRUTH exited with {process.wait()}" if anon is None else "TRUTH passed its limit"
                )
                process.kill()
                del self.running[name]
            else:
                write_use(cgroup, anon, cpu_usec)
                write_use(cgroup.parent, anon, cpu_usec)
        for parent in self.parents:
            write_use(parent, 0, cpu_usec * len(CASES))

    def ask(self, *words: str) -> str:
        command = [self.args.cgsight, *words, "--agent", f"http://127.0.0.1:{self.args.port}"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def explain(self) -> None:
        for pod in json.loads(self.ask("explain", "-A", "-v", "-o", "json"))["pods"]:
            name, answer = pod["pod"], (pod["verdict"], pod["severity"])
            if name in self.running and self.said.get(name) != answer:
                self.said[name] = answer
                self.worst[name].add(pod["severity"])
                self.say(name, f"SAID {pod['verdict']} ({pod['severity']}): {pod['summary']}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cgsight", type=os.path.abspath)
    parser.add_argument("--minutes", type=int, default=26)
    parser.add_argument("--out", type=Path, default=BUILT / "mirror")
    parser.add_argument("--port", type=int, default=18400, help="the first of 16 on loopback")
    args = parser.parse_args()
    with contextlib.ExitStack() as children:
        mirror = Mirror(args, children)
        mirror.start()
        asked = time.time()
        while time.time() < mirror.began + args.minutes * 60:
            time.sleep(0.5)
            mirror.copy()
            if time.time() > asked + 20:
                asked = time.time()
                mirror.explain()
        mirror.ask("record", "--force", str(args.out / "all.cgsight"))
    alarms = [name for name, seen in mirror.worst.items() if "healthy" in name and "problem" in seen]
    misses = [
        name for name, seen in mirror.worst.items() if "leak" in name and not seen & {"notice", "problem"}
    ]
    print(f"Healthy, and called a problem: {alarms}\nLeaking, and never noticed: {misses}")
    return int(bool(alarms or misses))


if __name__ == "__main__":
    raise SystemExit(main())
