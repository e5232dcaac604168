#!/usr/bin/env python3
"""What clients cost the agent: a scrape's CPU time, and the memory that the heaviest requests add.

It runs on the host, over the plain files of soak.py. Usage: benches/clients.py PODS SECONDS BINARY…
SECONDS is how long the recorder fills first. A binary may be followed by flags, in the same argument.
"""

import http.client
import socket
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from soak import Agent, Node

SCRAPES = 10
# The node's own, and the ended ones that the recorder keeps.
OTHER_CGROUPS = 270


def heaviest_requests(cgroups: int, seconds: int) -> list[str]:
    window = min(seconds, 99_000 // cgroups - 2)
    routes = ["snapshot", "causes", "recording", "incidents", f"samples?window={window}s"]
    return ["/metrics", "/ui/overview", *(f"/api/v1/{route}" for route in routes)]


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


def scrape_ms(agent: Agent) -> float:
    """The least of several, which is the one that other programs disturbed least."""

    def once() -> float:
        time.sleep(1.1)
        before = agent.cpu_beside_sampler()
        agent.scrape()
        return agent.cpu_beside_sampler() - before

    return 1000 * min(once() for _ in range(SCRAPES))


def main(pods: str, seconds: str, *commands: str) -> None:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        node = Node(Path(home), int(pods))
        agents = [Agent(command, node, 9600 + index) for index, command in enumerate(commands)]
        try:
            started = time.monotonic()
            while (elapsed := time.monotonic() - started) < int(seconds):
                node.tick()
                time.sleep(0.1 - elapsed % 0.1)
            print("| Agent | A scrape, CPU ms | Resident, MiB | Requests add | Those about the past add |")
            print("|---" * 5 + "|")
            paths = heaviest_requests(3 * int(pods) + OTHER_CGROUPS, int(seconds))
            for command, agent in zip(commands, agents, strict=True):
                # One baseline, or the heap that the first round leaves free would hide some of the second.
                scrape, resident = scrape_ms(agent), agent.mebibytes("VmRSS:")
                live = added_by(agent, paths, resident)
                past = added_by(agent, about_the_past(paths), resident) if "--state-dir" in command else ""
                row = [command, f"{scrape:.1f}", f"{resident:.1f}", live, past]
                print("|", " | ".join(row), "|", flush=True)
        finally:
            for agent in agents:
                agent.process.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
