"""End to end through the Julia client, HTTP and Postgres, beside Julia's own compiler."""

import os
import random
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .harness import RUNS, Cost, Server, medians, new_database, report, run, server, tool

CORPUS = [f"bench/corpus/{folder}" for folder in ("core", "base", "stdlib")]


def julia(on: Server, *arguments: str) -> Cost:
    return run([tool("julia"), "--startup-file=no", "--project=clients/julia", *arguments], INFERRY_URL=on.url)


@dataclass
class Comparison:
    first_sync: float
    milliseconds: float
    peer_milliseconds: float
    ratio: float
    precision: str


def compare(on: Server, *arguments: str) -> Comparison:
    output = julia(on, "bench/compare.jl", *arguments).output
    own, peer = re.findall(r"^total .* ms (\d+):(\d+)", output, re.MULTILINE)[0]
    precision, ratio = re.findall(r"^(\d+ wrong of .*), ([\d.]+)x", output, re.MULTILINE)[0]
    first_sync = float(re.findall(r"first sync ([\d.]+)", output)[0])
    return Comparison(first_sync, float(own), float(peer), float(ratio), precision)


def report_ratio(what: str, runs: list[Comparison]) -> None:
    own, peer, ratio = medians([(it.milliseconds, it.peer_milliseconds, it.ratio) for it in runs])
    report(
        what, f"{own:.0f} ms", f"Julia {peer:.0f} ms", f"{ratio:.1f}x", "  " + " ".join(f"{it.ratio}" for it in runs)
    )


def core() -> None:
    runs = []
    for _ in range(2 * RUNS + 1):
        with server() as cold:
            runs.append(compare(cold, CORPUS[0]))
    report_ratio("core, empty cache", runs)
    report(runs[0].precision)


def corpus() -> None:
    cold, warm, restarted, memory, inferred = [], [], [], [], 0.0
    for _ in range(RUNS):
        database = new_database()
        with server(database=database) as first:
            cold.append(compare(first, *CORPUS))
            memory.append([first.peak_mebibytes(), julia(first, "bench/alone.jl", *CORPUS).mebibytes])
            warm.append(compare(first, *CORPUS))
        with server(database=database) as second:
            restarted.append(compare(second, *CORPUS))
            inferred += second.metric("instances_inferred_total")
    report_ratio("corpus, empty cache", cold)
    report_ratio("corpus again, same server", warm)
    report_ratio("corpus again, restarted server", restarted)
    report("instances inferred after the restarts", f"{inferred:.0f}")
    export, peer = medians([(it.first_sync, it.peer_milliseconds / 1000) for it in cold])
    report("first export, and Julia's cold corpus", f"{export:.2f} s", f"{peer:.2f} s", f"{export / peer:.2f}x")
    later = medians([(a.first_sync, b.first_sync) for a, b in zip(warm, restarted, strict=True)])
    report("first sync of a later process; after a restart", *(f"{it:.2f} s" for it in later))
    own, peer = medians(memory)
    report("peak memory, and Julia's", f"{own:.0f} MiB", f"{peer:.0f} MiB", f"{own / peer:.2f}x")
    report(cold[0].precision)


def sample() -> None:
    runs = []
    for seed in random.sample(range(1000, 1_000_000), RUNS):
        with server() as cold:
            runs.append(compare(cold, "--sample=2000", f"--seed={seed}"))
        report(f"seed {seed}: {runs[-1].precision}")
    report_ratio("2,000 signatures of the system image, empty cache", runs)


def batch() -> None:
    def seconds(threads: int, seed: int) -> list[float]:
        # A batch takes half of a server's threads.
        with server(f"--threads={2 * threads}") as cold:
            return [float(it) for it in julia(cold, "bench/batch.jl", str(seed)).output.split()]

    rows = [seconds(1, seed) + seconds(2, seed) for seed in random.sample(range(1000, 1_000_000), RUNS)]
    one, client, two, _, ratio = medians([[*row, row[0] / row[2]] for row in rows])
    report("a batch of 2,000 on one thread and on two", f"{one:.2f} s", f"{two:.2f} s", f"{ratio:.2f}x")
    report("the same batch again, which is the client's share", f"{client:.2f} s")


def startup() -> None:
    program = "using Inferry; Inferry.sync(); Inferry.code_ircode(+, (Int, Int))"
    with server() as warm:
        julia(warm, "-e", program)
        rows = [[julia(warm, "-e", it).seconds for it in (program, "using Downloads")] for _ in range(3 * RUNS)]
    own, peer = medians(rows)
    report(
        "start, sync and a cached answer; `using Downloads`; the bar",
        *(f"{it:.2f} s" for it in (own, peer, 2 * peer + 0.3)),
    )


class Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def telemetry() -> None:
    """Time is too noisy for a difference of 1%, so this counts the server's instructions on a cold run."""

    def instructions(**variables: str) -> float:
        log = f"/tmp/inferry-callgrind-{os.getpid()}"
        prefix = [
            tool("valgrind"),
            "--tool=cachegrind",
            "--cache-sim=no",
            "--cachegrind-out-file=/dev/null",
            f"--log-file={log}",
        ]
        database = new_database()
        with server(database=database) as plain:
            julia(
                plain,
                "-e",
                "using Inferry, LinearAlgebra, SparseArrays, Statistics, Random, Dates, Printf; Inferry.sync()",
            )
        with server(database=database, prefix=prefix, **variables) as counted:
            julia(counted, "bench/alone.jl", "--inferry", *CORPUS)
        with open(log) as file:
            count = re.findall(r"I +refs: +([\d,]+)", file.read())[0]
        os.remove(log)
        return float(count.replace(",", ""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        off, on = instructions(), instructions(OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, NO_PROXY="127.0.0.1")
        collector.shutdown()
    report(
        "instructions on the cold corpus, without and with a collector",
        f"{off:.4g}",
        f"{on:.4g}",
        f"{on / off - 1:+.1%}",
    )
