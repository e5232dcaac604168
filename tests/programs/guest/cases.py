"""The cases: `explain` on memory, `recommend` as fit-*, and `explain` on CPU as cpu-*."""

import fnmatch
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from loops import Failure, cure, cure_cpu, fit, releases
from pods import agent, run, say, start_node
from programs import (
    anonymous,
    dotnet,
    go,
    gunicorn,
    jvm,
    nginx,
    node,
    postgres_cached,
    postgres_sort,
    redis,
)

PRETOUCHED = "-XX:InitialRAMPercentage=90 -XX:MaxRAMPercentage=90 -XX:+AlwaysPreTouch"
CHURN = "/0/4096/4096/0"
BURSTS = "/20/0/0/0"

CASES: dict[str, Callable[[str], None]] = {
    "jvm-default": lambda it: cure(it, jvm(512, 100, "/0/0/0/4096"), "heap-exhausted"),
    "jvm-xmx-above": lambda it: cure(it, jvm(192, 60, "/0/0/65536/0", "-Xms512m -Xmx512m"), "oom-killed"),
    "jvm-pretouch": lambda it: cure(it, jvm(512, 40, "/0/1024/0/0", PRETOUCHED), "near-memory-limit"),
    "go-plain": lambda it: cure(it, go(128, 75, "/0/16384/0/0"), "oom-killed"),
    "go-memlimit": lambda it: cure(it, go(128, 75, "/0/16384/0/0", GOMEMLIMIT="122MiB"), "healthy"),
    "node-heap": lambda it: cure(it, node(512, 220, "/0/0/0/8192"), "heap-exhausted"),
    "dotnet-heap": lambda it: cure(it, dotnet(192, 100, "/0/0/0/8192"), "heap-exhausted"),
    "gunicorn": lambda it: cure(it, gunicorn(128, 90), "oom-killed"),
    "postgres-sort": lambda it: cure(it, postgres_sort(160), "oom-killed"),
    "redis": lambda it: cure(it, redis(80), "oom-killed"),
    "fit-jvm-default": lambda it: fit(it, jvm(1024, 140, CHURN)),
    "fit-jvm-75": lambda it: fit(it, jvm(1536, 140, CHURN, "-XX:MaxRAMPercentage=75")),
    "fit-jvm-filled": lambda it: fit(it, jvm(1280, 60, "/0/1024/0/0", "-Xms1g -Xmx1g -XX:+AlwaysPreTouch")),
    "fit-unknown": lambda it: fit(it, anonymous(jvm(1024, 140, CHURN))),
    "fit-node": lambda it: fit(it, node(1536, 200, "/0/8192/1024/0")),
    "fit-go": lambda it: fit(it, go(768, 75, "/0/32768/0/0")),
    "fit-dotnet": lambda it: fit(it, dotnet(1024, 100, CHURN)),
    "fit-gunicorn": lambda it: fit(it, gunicorn(512, 30)),
    "fit-postgres": lambda it: fit(it, postgres_cached(1024), must_halve=False),
    "fit-redis": lambda it: fit(it, redis(768, "--maxmemory", "100mb")),
    "cpu-go-old": lambda it: cure_cpu(
        it, go(512, 8, "", GODEBUG="containermaxprocs=0").spec, 1, BURSTS, 2, 8
    ),
    "cpu-go-new": lambda it: cure_cpu(it, go(512, 8, "").spec, 1, BURSTS, 2, 8),
    "cpu-go-one-thread": lambda it: cure_cpu(it, go(512, 8, "", GOMAXPROCS="1").spec, 1, BURSTS, 2, 8),
    # On this machine its helper threads make the p99 vary threefold between runs that nothing throttles.
    "cpu-node": lambda it: cure_cpu(it, node(512, 8, "", "--single-threaded").spec, 0.5, "/10/64/0/0", 4, 8),
    "cpu-nginx": lambda it: cure_cpu(it, nginx().spec, 0.5, "/page.txt", 2, 8),
    # Not about CPU, but that machine's clock skips idle time.
    "cpu-releases": lambda it: releases(it, go(512, 20, "/0/64/0/0"), go(512, 40, "/0/64/0/0")),
    "cpu-exclusive-fitted": lambda it: cure_cpu(
        it, replace(go(512, 8, "").spec, cpuset="2-3"), 2, BURSTS, 3, 16
    ),
    "cpu-exclusive": lambda it: cure_cpu(
        it, replace(go(512, 8, "", GOMAXPROCS="8").spec, cpuset="2-3"), 2, BURSTS, 3, 16
    ),
}

# An image's files are in the page cache before a container starts, and are not charged to it.
JVM_FILES = "/usr/lib/jvm/java-17*/lib/{modules,*.so,server/{libjvm.so,classes.jsa}}"
IMAGE_FILES = {
    "jvm": JVM_FILES,
    "unknown": JVM_FILES,
    "node": "/opt/node/lib/lib{node.so.*,stdc++.so.6}",
    "dotnet": "/opt/dotnet/shared/*/*/{libc*.so,System.Private.CoreLib.dll}",
    "redis": "/usr/bin/redis-* /usr/lib/x86_64-linux-gnu/lib{jemalloc,lzf,ssl,crypto,systemd,stdc++,m}.so.*",
    "nginx": "/usr/sbin/nginx /www/*",
}


def agent_flags(name: str) -> str:
    if name == "cpu-releases":
        return "--interval 5s --state-dir /tmp"
    return "--interval 100ms" if name.startswith("cpu-") else "--interval 500ms"


def passes(name: str) -> bool:
    files = " ".join(paths for word, paths in IMAGE_FILES.items() if word in name)
    run("bash", "-c", f"cat /apps/* /usr/bin/busybox {files} >/dev/null")
    began = time.monotonic()
    try:
        with agent(agent_flags(name)):
            CASES[name](name)
    except Failure as failure:
        say(name, f"FAILED: {failure}")
        return False
    except Exception:  # noqa: BLE001 - the other cases still run
        say(name, f"FAILED: {traceback.format_exc()}")
        return False
    say(name, f"PASSED in {time.monotonic() - began:.0f} s")
    return True


def main() -> None:
    start_node()
    patterns = Path("/kit/cases").read_text().split()
    is_for_cpu = patterns[0].startswith("cpu-")
    possible = [name for name in CASES if name.startswith("cpu-") == is_for_cpu]
    failures = 0
    for pattern in patterns:
        names = fnmatch.filter(possible, pattern)
        if not names:
            say(pattern, f"FAILED: no such case; there are {', '.join(possible)}")
        failures += sum(not passes(name) for name in names) if names else 1
    print("FINISHED", failures)
    # Until the serial line has carried that.
    time.sleep(1)


if __name__ == "__main__":
    main()
