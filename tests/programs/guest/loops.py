"""Runs a program, follows cgsight's advice, and runs it again. Wrong advice raises Failure."""

import json
import math
import re
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pods import AGENT_PORT, MIB, PODS_FILE, Pod, Spec, as_list, get, objects, run, say
from programs import Program

AGENT = f"http://127.0.0.1:{AGENT_PORT}"
# The wait for the one slow CPU is not the subject, so `explain` is asked about a quiet time after the work.
QUIET_SECONDS = 9
RELEASE_MINUTES = 45
KEPT_SERIES = re.compile(r"cgsight_(container|pod)_(info|memory_|oom_|cpu_(usage_seconds|request|limit))")


class Failure(Exception):
    pass


def require(is_true: bool, otherwise: str) -> None:
    if not is_true:
        raise Failure(otherwise)


def explain(pod: Pod, window: str, disregarded: tuple[str, ...] = ()) -> dict[str, Any]:
    """Prints the answer, and keeps the pod for a replay."""
    ask = ["cgsight", "explain", pod.name, "--agent", AGENT, "--objects", PODS_FILE, "--window", window]
    text = run(*ask, "-o", "json")
    Path(f"/out/{pod.name}.json").write_text(text)
    Path(f"/out/{pod.name}.pods.json").write_text(as_list([objects[pod.name]]))
    run("cgsight", "record", "--force", "--agent", AGENT, f"/out/{pod.name}.cgsight")
    answer: dict[str, Any] = json.loads(text)["pods"][0]
    findings = [it for it in answer["findings"] if it["verdict"] not in disregarded]
    first = findings[0] if findings else {"verdict": "healthy"}
    if answer["verdict"] in disregarded:
        answer["verdict"] = first["verdict"]
    answer["set"], answer["set_env"] = first.get("set") or {}, first.get("set_env") or []
    say(pod.name, f"SAID {answer['verdict']}, {answer['set']} {answer['set_env']}\n{answer['summary']}")
    return answer


def changed(spec: Spec, amounts: dict[str, Any], set_env: list[dict[str, str]]) -> Spec:
    """`amounts` has the names of `set` in a finding."""

    def mebibytes(name: str, today: int) -> int:
        return math.ceil(float(amounts.get(name, today * MIB)) / MIB)

    return replace(
        spec,
        memory=mebibytes("memory_limit_bytes", spec.memory),
        memory_request=mebibytes("memory_request_bytes", spec.memory_request or spec.memory),
        cpu=amounts.get("cpu_limit_cores", spec.cpu),
        cpu_request=amounts.get("cpu_request_cores", spec.cpu_request),
        env=spec.env | {it["name"]: it["value"] for it in set_env},
    )


def cure(name: str, program: Program, verdict: str) -> None:
    """It gets this verdict, and within two steps of the advice it works and is called healthy."""
    spec = program.spec
    for step in 1, 2, 3:
        with Pod(f"{name}-{step}", spec) as pod:
            program.prepare(pod)
            served = sum(program.work(pod) for _ in range(program.pieces))
            time.sleep(QUIET_SECONDS)
            works = served == program.pieces and pod.exit is None and pod.kills() == 0
            truth = f"exit {pod.exit}, {pod.kills()} OOM-killed, peak {pod.peak()} MiB"
            say(pod.name, f"TRUTH at {spec.memory}Mi: {served} of {program.pieces} served, {truth}")
            # That can be true here, since the agent shares the one CPU.
            answer = explain(pod, "6s", disregarded=("contention",))
        require(step > 1 or answer["verdict"] == verdict, f"the verdict is not {verdict}")
        if answer["verdict"] == "healthy":
            return require(works, "it is called healthy, and does not work")
        require(bool(answer["set"] or answer["set_env"]), "there is nothing to set")
        spec = changed(spec, answer["set"], answer["set_env"])
    raise Failure("two steps did not cure it")


def latency(pod: Pod, path: str, arrivals: float, batch: int) -> float:
    """The p99 in ms of 14 s of requests at random times."""
    load = ["taskset", "-c", "0", "load", f"http://127.0.0.1:{pod.port}{path}", arrivals, batch]
    run(*load, 5)
    result = run(*load, 14)
    say(pod.name, f"TRUTH at CPU {pod.spec.cpu}: {result}")
    found = re.match(r"0 of .*p99 (\S+)", result)
    return float(found[1]) if found else math.inf


def cure_cpu(name: str, spec: Spec, limit: float, path: str, arrivals: float, batch: int) -> None:
    """Within two steps it has no problem, and only once its p99 is within twice that with no limit."""
    with Pod(f"{name}-free", replace(spec, cpu=None, cpuset=None)) as pod:
        free = latency(pod, path, arrivals, batch)
    spec = replace(spec, cpu=limit)
    for step in 1, 2, 3:
        with Pod(f"{name}-{step}", spec) as pod:
            p99 = latency(pod, path, arrivals, batch)
            answer = explain(pod, "14s")
        # A notice says that short bursts still wait a little, which holds until it has every CPU.
        if answer["verdict"] == "healthy" or (step > 1 and answer["severity"] == "notice"):
            return require(p99 <= 2 * free, f"it is called no problem at {p99 / free:.1f} times the p99")
        require(bool(answer["set"] or answer["set_env"]), "there is nothing to set")
        spec = changed(spec, answer["set"], answer["set_env"])
        if spec.cpuset and spec.cpu:
            require(spec.cpu % 1 == 0, "a fraction of a CPU loses its exclusive ones")
            spec = replace(spec, cpuset=f"2-{min(7, 1 + int(spec.cpu))}")
    raise Failure("two steps did not cure it")


def releases(name: str, usual: Program, heavier: Program) -> None:
    """`compare` calls the same program the same after a restart, and a heavier release worse."""
    for revision, program, expected in ("b1", usual, ""), ("b2", usual, "same"), ("b3", heavier, "worse"):
        with Pod(f"{name}-{revision}-x2k4q", program.spec, name, revision) as pod:
            for _ in range(RELEASE_MINUTES * 3):
                require(program.work(pod), f"{pod.name} failed a request")
                time.sleep(20)
            say(pod.name, f"TRUTH: peak {pod.peak()} MiB")
            if expected:
                said = run("cgsight", "compare", f"deploy/{name}", "--agent", AGENT, "--window", "3h")
                say(pod.name, f"SAID {said}")
                require(said.lower().startswith(expected), f"the verdict is not {expected}")


@dataclass
class Cost:
    collections: float
    disk_reads: int
    slowest_ms: float


class Scraper:
    """Each series with its points, as Prometheus would have it."""

    def __init__(self, pod: Pod, program: Program) -> None:
        self.pod, self.program = pod, program
        self.series: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.collections = 0.0

    def scrape(self) -> None:
        mine = f'pod="{self.pod.name}"'
        lines = (get(AGENT_PORT, "/metrics") or "").splitlines()
        lines = [line for line in lines if mine in line and KEPT_SERIES.match(line)]
        own = (get(self.pod.port, "/metrics") or "").splitlines() if self.program.has_metrics else []
        self.collections = sum(float(line.split()[-1]) for line in own if line.startswith("collections"))
        for line in own if self.program.exports else []:
            name, labels, value = re.findall(r"(\w+)(?:\{(.*)\})? (\S+)", line)[0]
            lines.append(f'{name}{{{labels + "," * bool(labels)}namespace="default",{mine}}} {value}')
        for line in lines:
            series, _, value = line.rpartition(" ")
            self.series[series].append((time.monotonic(), float(value)))


def disk_reads(pod: Pod) -> int:
    return sum(map(int, re.findall(r"rios=(\d+)", (pod.cgroup / "io.stat").read_text())))


def measure(pod: Pod, program: Program) -> tuple[Cost, Scraper]:
    program.prepare(pod)
    scraper, reads, slowest = Scraper(pod, program), disk_reads(pod), 0.0
    scraper.scrape()
    for _ in range(program.pieces):
        began = time.monotonic()
        require(program.work(pod), f"{pod.name} failed a request; exit {pod.exit}")
        slowest = max(slowest, time.monotonic() - began)
        scraper.scrape()
    require(pod.exit is None and pod.kills() == 0, f"{pod.name} died")
    return Cost(scraper.collections, disk_reads(pod) - reads, round(slowest * 1000)), scraper


def recommend(pod: Pod, scraper: Scraper) -> Any:
    """Prometheus runs on the host, which answers this line."""
    template = {"spec": {"containers": [pod.container()]}}
    deployment = {"metadata": {"name": pod.name, "namespace": "default"}, "spec": {"template": template}}
    print("ASK", json.dumps({"series": scraper.series, "deployment": deployment}))
    row = json.loads(sys.stdin.readline())
    Path(f"/out/{pod.name}.recommend.json").write_text(json.dumps(row, indent=1))
    return row


def fit(name: str, program: Program, must_halve: bool = True) -> None:
    """Follows `recommend` up to three times. Nothing dies or costs twice as much, and the advice settles."""
    spec, first = program.spec, None
    for step in 1, 2, 3, 4:
        # A cache that the last pod read would stay charged to it.
        if "postgres" in name:
            run("sh", "-c", "sync; echo 1 >/proc/sys/vm/drop_caches")
        with Pod(f"{name}-{step}", spec) as pod:
            cost, scraper = measure(pod, program)
            size = f"{spec.memory_request or spec.memory}Mi/{spec.memory}Mi"
            say(pod.name, f"TRUTH at {size}: peak {pod.peak()} MiB, {cost}")
        first = first or cost
        # A few of each are noise, and so is a second on this emulator.
        require(cost.collections < max(2 * first.collections, 5), "it has twice the collections")
        require(cost.disk_reads < max(2 * first.disk_reads, 50), "it has twice the disk reads")
        require(cost.slowest_ms < first.slowest_ms + max(first.slowest_ms, 1000), "it is twice as slow")
        row = recommend(pod, scraper)
        memory = row["memory"]
        amounts = {f"memory_{key}": memory[key] for key in ("request_bytes", "limit_bytes")}
        advised = changed(spec, amounts, row["set_env"])
        sizes = [
            (spec.memory_request or spec.memory, advised.memory_request or 0),
            (spec.memory, advised.memory),
        ]
        say(
            pod.name, f"SAID {row['runtime']}, {advised.memory_request}Mi/{advised.memory}Mi {row['set_env']}"
        )
        # The emulator's CPU use is noise, so only memory is followed, where a patch would have it.
        if not row["set_env"] and all(abs(new - old) <= max(old / 10, 16) for old, new in sizes):
            is_halved = 2 * (spec.memory_request or spec.memory) <= program.spec.memory
            return require(is_halved or not must_halve, "it kept over half of its request")
        spec = advised
    raise Failure("the advice did not settle")
