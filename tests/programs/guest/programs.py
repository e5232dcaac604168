"""The programs, and the work that each is given."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pods import Pod, Spec, get, run

# Each call does one piece of work, and says whether it was served.
Work = Callable[[Pod], bool]


@dataclass(frozen=True)
class Program:
    spec: Spec
    work: Work
    pieces: int = 10
    prepare: Callable[[Pod], object] = lambda pod: None
    has_metrics: bool = False
    # Prometheus scrapes them.
    exports: bool = False


def request(path: str) -> Work:
    return lambda pod: get(pod.port, path) is not None


def server(image: str, command: str, memory: int, live: int, load: str, env: dict[str, str]) -> Program:
    """`load` is /CPU_MS/GARBAGE_KIB/CHURN_KIB/LEAK_KIB."""
    spec = Spec(image, command.split(), memory, env | {"LIVE_MIB": str(live)})
    return Program(spec, request(load), has_metrics=True, exports=True)


def jvm(memory: int, live: int, load: str, flags: str = "", jit: str = "-Xint") -> Program:
    env = {"JAVA_TOOL_OPTIONS": f"-XX:+ExitOnOutOfMemoryError {jit} {flags}".strip()}
    return server(
        "eclipse-temurin:17-jre", "java -XX:-UsePerfData -Xlog:gc -cp /apps App", memory, live, load, env
    )


def go(memory: int, live: int, load: str, **env: str) -> Program:
    return server("registry.example/go-server:1", "server", memory, live, load, env)


def node(memory: int, live: int, load: str, flags: str = "") -> Program:
    return server("node:22-slim", f"node {flags} /apps/app.js", memory, live, load, {})


def dotnet(memory: int, live: int, load: str) -> Program:
    env = {"DOTNET_EnableWriteXorExecute": "0", "DOTNET_EnableDiagnostics": "0"}
    return server("mcr.microsoft.com/dotnet/runtime:8.0", "dotnet /apps/App.dll", memory, live, load, env)


def anonymous(program: Program) -> Program:
    """Nothing outside its image says what it is."""
    env = {"LIVE_MIB": program.spec.env["LIVE_MIB"]}
    command = [program.spec.command[0], "-Xint", *program.spec.command[1:]]
    spec = replace(program.spec, image="registry.example/app:1", command=command, env=env, hides_command=True)
    return replace(program, spec=spec, exports=False)


def gunicorn(memory: int, held: int) -> Program:
    command = ["gunicorn", "-w", "3", "-b", "127.0.0.1:{port}", "--chdir", "/apps", "app:app"]
    spec = Spec("python:3.11-slim", command, memory, {"LIVE_MIB": "10"}, oom_group=False)
    return Program(spec, request(f"/{held}"), pieces=3, prepare=lambda pod: time.sleep(8))


def nginx() -> Program:
    command = ["nginx", "-c", "/apps/nginx.conf", "-g", "daemon off; worker_processes auto;"]
    return Program(Spec("nginx:1.22", command, 128, port=7000), request("/page.txt"))


def sql(pod: Pod, text: str) -> str:
    return run("psql", "-h", "127.0.0.1", "-p", pod.port, "-U", "postgres", "-Atc", text).strip()


def postgres(memory: int, settings: str, warm_up: str, work: Work, pieces: int) -> Program:
    def prepare(pod: Pod) -> None:
        while pod.exit is None and "FATAL" in sql(pod, "create extension if not exists pg_prewarm"):
            time.sleep(1)
        sql(pod, warm_up)

    user = "setpriv --reuid postgres --regid postgres --clear-groups"
    start = f"{user} postgres -D /var/lib/postgresql/bench -p {{port}} -k /tmp --fsync=off --autovacuum=off"
    return Program(Spec("postgres:15", f"{start} {settings}".split(), memory), work, pieces, prepare)


def postgres_sort(memory: int) -> Program:
    """Full shared buffers, and then one sort of 100 MB."""
    rows = "select -n, repeat('x', 1000) || n from generate_series(1, 100000) n order by 1, 2 offset 0"
    settings = "--shared_buffers=128MB --work_mem=256MB --max_parallel_workers_per_gather=0"
    warm_up = "select pg_prewarm('pgbench_accounts', 'buffer', 'main', 0, 16384)"
    return postgres(
        memory, settings, warm_up, lambda pod: sql(pod, f"select count(*) from ({rows}) it") == "100000", 1
    )


def postgres_cached(memory: int) -> Program:
    """Random reads of 300 MB that fit in the page cache."""

    def bench(pod: Pod) -> bool:
        client = ["-h", "127.0.0.1", "-p", pod.port, "-U", "postgres"]
        return "tps = " in run("pgbench", *client, "-nS", "-Mprepared", "-t", 250, "postgres")

    warm_up = "select pg_prewarm('pgbench_accounts', 'read'), pg_prewarm('pgbench_accounts_pkey', 'read')"
    return postgres(memory, "--shared_buffers=32MB", warm_up, bench, 4)


def redis(memory: int, *flags: str) -> Program:
    """A snapshot of 60 MiB under writes. The delay for each key stands for a slow disk."""

    def ask(pod: Pod, *words: object) -> str:
        return run("redis-cli", "-p", pod.port, *words)

    def write(pod: Pod) -> None:
        ask(pod, "eval", "for key = 1, 15000 do redis.call('setrange', key, 4000, 'x') end", 0)

    def save(pod: Pod) -> bool:
        ask(pod, "bgsave")
        write(pod)
        while "rdb_bgsave_in_progress:1" in (info := ask(pod, "info")):
            time.sleep(4)
        return "rdb_last_bgsave_status:ok" in info

    command = [
        "redis-server",
        "--port",
        "{port}",
        "--rdb-key-save-delay",
        "500",
        "--dbfilename",
        "{port}.rdb",
    ]
    return Program(Spec("redis:7", [*command, *flags], memory), save, 1, write)
