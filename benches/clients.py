#!/usr/bin/env python3
"""What clients cost the agent: the time that the heaviest requests take, and the memory that they add.

It runs on the host, over the plain files of soak.py. Usage: benches/clients.py PODS SECONDS BINARY…
SECONDS is how long the recorder fills first. A binary may be followed by flags, in the same argument.
"""

import http.client
import math
import socket
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from soak import Agent, Node

SCRAPES = 10
ROUNDS = 3
# As many as the agent keeps with their timelines, and the time that it takes to store them.
KILLS = 256
STORING_SECONDS = 40
# The node's own, and the ended ones that the recorder keeps.
OTHER_CGROUPS = 270


def heaviest_requests(cgroups: int, seconds: int) -> list[str]:
    samples = f"samples?window={min(seconds, 99_000 // cgroups - 2)}s"
    routes = ["snapshot", "causes", "recording", "incidents", samples]
    views = ["overview", "node", "workload?namespace=shop&kind=StatefulSet&name=checkout-0", samples]
    return ["/metrics", *(f"/ui/{view}" for view in views), *(f"/api/v1/{route}" for route in routes)]


def about_the_past(paths: list[str]) -> list[str]:
    """Each is about another moment, so that none shares the work of another. Scrapes go on beside them."""
    now = datetime.now(UTC)
    return [
        path
        if path == "/metrics"
        else f"{path}{'&' if '?' in path else '?'}at={now - timedelta(seconds=5 + index):%Y-%m-%dT%H:%M:%SZ}"
        for index, path in enumerate(paths)
    ]


def outcome(agent: Agent, path: str, encoding: str) -> str:
    request = urllib.request.Request(agent.url + path, headers={"Accept-Encoding": encoding})
    try:
        with agent.opener.open(request, timeout=120) as answer:
            while answer.read(1 << 20):
                pass
            return "whole" if not answer.length else "cut"
    except urllib.error.HTTPError as error:
        return str(error.code)
    except (OSError, http.client.HTTPException) as error:
        return type(error).__name__


def added_by(agent: Agent, paths: list[str], before: float) -> str:
    """For each path, one client never reads, and two read twice each: one in gzip and one not."""
    Path(f"/proc/{agent.process.pid}/clear_refs").write_text("5")
    stalled = [socket.create_connection(("127.0.0.1", agent.port)) for _ in paths]
    for client, path in zip(stalled, paths, strict=True):
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: bench\r\n\r\n".encode())
    asks = [(path, encoding) for path in paths for encoding in ("gzip", "identity")]
    with ThreadPoolExecutor(len(asks)) as pool:
        outcomes = Counter(pool.map(lambda ask: outcome(agent, *ask), asks * 2))
    for client in stalled:
        client.close()
    return f"{agent.mebibytes('VmHWM:') - before:.1f} {dict(outcomes)}"


def resident_after_scrapes(agent: Agent) -> float:
    for _ in range(SCRAPES):
        time.sleep(1.1)
        agent.scrape()
    return agent.mebibytes("VmRSS:")


def print_times(agent: Agent, paths: list[str], has_past: bool) -> None:
    """Each is asked alone, and its least time is the one that other programs disturbed least."""

    def millis(path: str) -> float:
        time.sleep(1.1 if path == "/metrics" else 0)
        started = time.monotonic()
        is_whole = outcome(agent, path, "gzip") == "whole"
        return 1000 * (time.monotonic() - started) if is_whole else math.inf

    def least(choose: Callable[[], list[str]]) -> list[float]:
        rounds = [[millis(path) for path in choose()] for _ in range(ROUNDS)]
        return [min(times) for times in zip(*rounds, strict=True)]

    live = least(lambda: paths)
    past = least(lambda: about_the_past(paths)) if has_past else [math.nan] * len(paths)
    print("\n| Route | Alone, ms | About the past |\n|---|---|---|")
    for path, now, then in zip(paths, live, past, strict=True):
        print(f"| {path.partition('?')[0]} | {now:.0f} | {then:.0f} |", flush=True)


def run_for(node: Node, seconds: int) -> None:
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < seconds:
        node.tick()
        time.sleep(0.1 - elapsed % 0.1)


def main(pods: str, seconds: str, *commands: str) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        node = Node(Path(home), int(pods))
        agents = [Agent(command, node, 9600 + index) for index, command in enumerate(commands)]
        try:
            run_for(node, int(seconds))
            calm = [
                f"{resident_after_scrapes(agent):.1f} ({agent.mebibytes('RssAnon:'):.1f} anonymous)"
                for agent in agents
            ]
            for pod in node.pods[:KILLS]:
                pod.lose_a_process()
            run_for(node, STORING_SECONDS)
            paths = heaviest_requests(3 * int(pods) + OTHER_CGROUPS, int(seconds))
            for command, agent, before_kills in zip(commands, agents, calm, strict=True):
                # One baseline, or the heap that the first round leaves free would hide some of the second.
                resident, has_past = resident_after_scrapes(agent), "--state-dir" in command
                live = added_by(agent, paths, resident)
                past = added_by(agent, about_the_past(paths), resident) if has_past else ""
                print("\n| Agent | Resident, MiB | After kills | Requests add | Those about the past add |")
                row = [command, before_kills, f"{resident:.1f}", live, past]
                print("|---" * 5 + "|\n|", " | ".join(row), "|", flush=True)
                print_times(agent, paths, has_past)
        finally:
            for agent in agents:
                agent.process.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
