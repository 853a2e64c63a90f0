"""Starts servers on new databases, speaks to them, and times commands."""

import http.client
import json
import os
import re
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
INFERRY = os.environ["INFERRY_BIN"]
RUNS = int(os.environ.get("INFERRY_BENCH_RUNS", "3"))

Json = dict[str, Any]


@cache
def tool(name: str) -> str:
    return subprocess.check_output([ROOT / "scripts/tool", name], text=True).strip()


def report(what: str, *figures: str) -> None:
    print(f"{what:<62}" + "".join(f"{figure:>14}" for figure in figures), flush=True)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rows: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rows, strict=True)]


@dataclass
class Cost:
    seconds: float
    mebibytes: float
    output: str


def run(command: Sequence[str | Path], exit_code: int = 0, **variables: str) -> Cost:
    """A child's peak memory starts from its parent's, so GNU time stands between."""
    start = time.perf_counter()
    wrapped = [tool("time"), "--quiet", "--format=%M", *command]
    done = subprocess.run(wrapped, capture_output=True, cwd=ROOT, env=os.environ | variables, check=False)
    seconds = time.perf_counter() - start
    assert done.returncode == exit_code, (command, done.stdout[-2000:], done.stderr[-2000:])
    return Cost(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout.decode())


def psql(*commands: str) -> str:
    """Runs each command on the cluster, even one that takes no writes, and gives what they print."""
    program, cluster = Path(tool("initdb")).resolve().with_name("psql"), os.environ["INFERRY_TEST_POSTGRES"]
    arguments = [f"--command={it}" for it in ("SET default_transaction_read_only = off", *commands)]
    return subprocess.check_output([program, "--quiet", "--tuples-only", cluster, *arguments], text=True).strip()


def new_database() -> str:
    name = f"bench_{uuid.uuid4().hex}"
    psql(f"CREATE DATABASE {name}")
    return f"{os.environ['INFERRY_TEST_POSTGRES'].rsplit('/', 1)[0]}/{name}"


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self.pid, self.url = process.pid, process.stdout.readline().split()[-1]
        self.address = self.url.removeprefix("http://")
        self.connection = http.client.HTTPConnection(self.address)

    def send(self, path: str, body: bytes | None = None, media: str = "application/json") -> bytes:
        self.connection.request("GET" if body is None else "POST", path, body, {"Content-Type": media})
        response = self.connection.getresponse()
        content = response.read()
        assert response.status == 200, content[:2000]
        return content

    def call(self, path: str, message: Json | None = None) -> Json:
        reply: Json = json.loads(self.send(path, None if message is None else json.dumps(message).encode()))
        return reply

    def world(self, parent: str, *texts: str) -> str:
        modules = [{"file": {"path": "bench.ir", "text": text}} for text in texts]
        return str(self.call("/v1/worlds", {"parent": parent, "modules": modules})["worlds"][-1]["id"])

    def compile(self, world: str, signature: str) -> Json:
        return self.call("/v1/compile", {"world": world, "signature": {"text": signature}})

    def metric(self, name: str) -> float:
        return sum(map(float, re.findall(rf"^inferry_{name}\S* (\S+)", self.send("/metrics").decode(), re.MULTILINE)))

    def peak_mebibytes(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024

    def processor_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def server(
    *options: str,
    database: str = "",
    kind: str = "serve",
    address: str = "127.0.0.1:0",
    prefix: Sequence[str] = (),
    **variables: str,
) -> Iterator[Server]:
    command = [*prefix, INFERRY, kind, f"--listen={address}", f"--database={database or new_database()}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
