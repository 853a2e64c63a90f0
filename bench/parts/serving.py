"""Request rates and overload, with h2load as the client."""

import json
import re
import struct
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from .harness import RUNS, Server, medians, new_database, report, run, server, tool

GRPC = ["--header=content-type: application/grpc", "--header=te: trailers"]


def load(on: Server, path: str, options: Sequence[str], body: bytes = b"") -> str:
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        return run([tool("h2load"), *options, *([f"--data={file.name}"] if body else []), on.url + path]).output


def rate(on: Server, path: str, options: Sequence[str], body: bytes = b"") -> float:
    output = load(on, path, ["--duration=2", "--clients=16", *options], body)
    assert " 0 failed" in output, output
    return float(re.findall(r"([\d.]+) req/s", output)[0])


def field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def rates() -> None:
    database = new_database()
    with server(database=database) as one, server(f"--worker={one.url}", database=database) as front:
        world = one.world("prelude", "f(%x) = (%x * %x) + 1")
        one.compile(world, "f(Int64)")
        text = json.dumps({"world": world, "signature": {"text": "f(Int64)"}}).encode()
        message = field(1, world.encode()) + field(4, field(2, b"f(Int64)"))
        framed = struct.pack(">BI", 0, len(message)) + message
        for what, on, path, protocol, headers, body in [
            ("REST", one, "/v1/compile", ["--h1"], [], text),
            ("gRPC", one, "/inferry.v1.CompileService/Compile", [], GRPC, framed),
            ("REST through a front end", front, "/v1/compile", ["--h1"], [], text),
        ]:
            rows = [(rate(on, path, protocol + headers, body), rate(on, "/healthz", protocol)) for _ in range(RUNS)]
            own, probe, ratio = medians([(a, b, a / b) for a, b in rows])
            report(f"cached compiles a second, and /healthz: {what}", f"{own:.0f}", f"{probe:.0f}", f"{ratio:.2f}x")
        one.connection.close()  # The server has dropped it for being idle.
        # h2load counts a gRPC error as a success. When its time is up it may cut off each client's last request.
        refused = re.findall(r'requests_total.*outcome="(?!OK)(\w+)"} (\d+)', one.send("/metrics").decode())
        assert all(reason == "MALFORMED_REQUEST" and int(count) <= 16 * RUNS for reason, count in refused), refused


def overload() -> None:
    """Each request takes a thread for some milliseconds, since one that asks for timings is never remembered."""
    program = "".join(f"f{at}(%x::Int64) = (%x ^ 3) + {at}\n" for at in range(200))
    body = json.dumps({"files": [{"path": "a.ir", "text": program}], "timings": True}).encode()
    with server("--max-requests=256", "--memory=256") as one:

        def offer(options: Sequence[str]) -> list[float]:
            output = load(one, "/v1/compile", ["--h1", "--duration=5", *options], body)
            served, refused = re.findall(r"(\d+) 2xx, \d+ 3xx, (\d+) 4xx", output)[0]
            return [int(served) / 5, int(refused) / 5, one.peak_mebibytes()]

        capacity, refused, memory = offer(["--clients=256"])
        report(
            "256 clients: served and refused a second, peak memory",
            f"{capacity:.0f}",
            f"{refused:.0f}",
            f"{memory:.0f} MiB",
        )
        for _ in range(2):
            with ThreadPoolExecutor(2) as pool:
                filling = pool.submit(offer, ["--clients=256"])
                flood = offer(["--clients=256", f"--rps={10 * capacity / 256}"])
            served, refused, memory = filling.result()
            report(
                "and ten times that rate on top",
                f"{served + flood[0]:.0f}",
                f"{refused + flood[1]:.0f}",
                f"{memory:.0f} MiB",
            )
