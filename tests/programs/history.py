"""Asks `cgsight recommend` about a run in the guest: its scrapes, repeated over a day in Prometheus."""

import contextlib
import http.server
import itertools
import json
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DAY, STEP, END, END_TEXT = 86_400, 60, 1_767_225_600, "2026-01-01T00:00:00Z"
Points = list[tuple[float, float]]


def tiled(series: str, points: Points) -> Iterator[str]:
    """Gauges as they were, and counters at their rates."""
    is_counter = series.partition("{")[0].endswith(("_total", "_sum"))
    rates = [(b - a) / (until - since) for (since, a), (until, b) in itertools.pairwise(points)]
    total = 0.0
    cycles = itertools.cycle(points), itertools.cycle(rates or [0.0])
    for at, (_, value), rate in zip(range(END - DAY, END + 1, STEP), *cycles, strict=False):
        total += rate * STEP
        yield f"{series} {total if is_counter else value} {at}\n"


@contextlib.contextmanager
def prometheus(work: Path, series: dict[str, Points]) -> Iterator[str]:
    lines = itertools.chain.from_iterable(itertools.starmap(tiled, sorted(series.items())))
    (work / "samples").write_text("".join(lines) + "# EOF\n")
    backfill = "promtool tsdb create-blocks-from openmetrics --max-block-duration=1458h samples data"
    subprocess.run(backfill.split(), cwd=work, check=True, stdout=subprocess.DEVNULL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    serve = "prometheus --config.file=/dev/null --storage.tsdb.retention.time=100y --storage.tsdb.path=data"
    with subprocess.Popen(
        [*serve.split(), f"--web.listen-address={address}"], cwd=work, stderr=subprocess.DEVNULL
    ) as it:
        try:
            while it.poll() is None and not is_ready(address):
                time.sleep(0.2)
            yield f"http://{address}"
        finally:
            it.kill()


def is_ready(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{address}/-/ready", timeout=10):
        return True
    return False


@contextlib.contextmanager
def api_server(work: Path, deployment: dict[str, Any]) -> Iterator[Path]:
    """A stand-in that lists one Deployment. Yields its kubeconfig."""

    class Api(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            items = [deployment] if "/deployments" in self.path else []
            body = json.dumps({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "current-context": "guest",
            "contexts": [{"name": "guest", "context": {"cluster": "guest", "user": "guest"}}],
            "users": [{"name": "guest", "user": {}}],
            "clusters": [{"name": "guest", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        }
        (work / "kubeconfig").write_text(json.dumps(config))
        yield work / "kubeconfig"
        server.shutdown()


def recommend(cgsight: Path, question: dict[str, Any]) -> Any:
    """The row for the question's `series` and `deployment`."""
    with (
        tempfile.TemporaryDirectory() as work,
        prometheus(Path(work), question["series"]) as url,
        api_server(Path(work), question["deployment"]) as kubeconfig,
    ):
        flags = f"recommend --prometheus {url} --window 1d --end {END_TEXT} -o json --kubeconfig".split()
        done = subprocess.run([cgsight, *flags, kubeconfig], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"recommend failed: {done.stderr}")
    return json.loads(done.stdout)[0]
