#!/usr/bin/env python3
"""Whether scrapes, probes and `explain` get through beside 1,000 connections of each bad kind.

It starts an agent on loopback, over the plain files of soak.py. Usage: benches/crowd.py PODS BINARY
The crowd has the address of the good clients, which is the harder case, and reconnects when it is closed.
"""

import asyncio
import contextlib
import multiprocessing
import resource
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from clients import outcome, run_for
from soak import Agent, Node

CONNECTIONS = 1000
TRIES = 100
LONGEST_SECONDS = 300
KINDS = ["busy", "idle", "unread scrapes", "unread snapshots", "past"]


def path_of(kind: str, index: int) -> str:
    past = f"/api/v1/snapshot?at={datetime.now(UTC) - timedelta(seconds=4 + index % 9):%Y-%m-%dT%H:%M:%SZ}"
    return {"busy": "/healthz", "unread scrapes": "/metrics", "unread snapshots": "/api/v1/snapshot"}.get(
        kind, past
    )


async def misbehave(port: int, kind: str, index: int) -> None:
    loop = asyncio.get_running_loop()
    while True:
        with socket.socket() as client, contextlib.suppress(OSError):
            client.setblocking(False)
            if kind.startswith("unread"):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            await loop.sock_connect(client, ("127.0.0.1", port))
            while True:
                if kind != "idle":
                    request = f"GET {path_of(kind, index)} HTTP/1.1\r\nHost: bench\r\n\r\n"
                    await loop.sock_sendall(client, request.encode())
                if kind.startswith("unread"):
                    await asyncio.sleep(5)
                    break
                if not await loop.sock_recv(client, 1 << 20):
                    break
                await asyncio.sleep(0)
        await asyncio.sleep(0)


def crowd(port: int, kinds: list[str]) -> None:
    async def run() -> None:
        clients = [misbehave(port, kind, index) for kind in kinds for index in range(CONNECTIONS)]
        await asyncio.wait_for(asyncio.gather(*clients), LONGEST_SECONDS)

    asyncio.run(run())


def slowest_and_count(agent: Agent, path: str, patience: float) -> str:
    def seconds() -> float:
        started = time.monotonic()
        is_whole = outcome(agent, path, "gzip") == "whole"
        return time.monotonic() - started if is_whole else patience

    with ThreadPoolExecutor(5) as pool:
        times = list(pool.map(lambda _: seconds(), range(TRIES)))
    return f"{sum(took < patience for took in times)} (slowest {max(times):.2f} s)"


def explain(binary: str, agent: Agent) -> str:
    started = time.monotonic()
    command = [binary, "explain", "sts/checkout-0", "-n", "shop", "--agent", agent.url]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"{time.monotonic() - started:.1f} s" if result.returncode < 2 else result.stderr.strip()


def main(pods: str, binary: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        node = Node(Path(home), int(pods))
        agent = Agent(f"{binary} --state-dir={home}/state", node, 9620)
        try:
            run_for(node, 35)
            print(f"| Crowd | Scrapes of {TRIES} | Probes | explain | Peak, MiB |\n" + "|---" * 5 + "|")
            for kinds in [*([kind] for kind in KINDS), KINDS]:
                clients = multiprocessing.Process(target=crowd, args=(agent.port, kinds))
                clients.start()
                try:
                    run_for(node, 2)
                    row = [
                        ", ".join(kinds),
                        slowest_and_count(agent, "/metrics", 10),
                        slowest_and_count(agent, "/healthz", 5),
                        explain(binary, agent) if clients.is_alive() else "the crowd had gone",
                        f"{agent.mebibytes('VmHWM:'):.0f}",
                    ]
                finally:
                    clients.terminate()
                print("|", " | ".join(row), "|", flush=True)
        finally:
            agent.process.terminate()
            agent.process.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
