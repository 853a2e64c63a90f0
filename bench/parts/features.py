"""Each feature through each interface, on a small input and a large one, with the code already compiled."""

import json
import subprocess
from collections.abc import Callable
from functools import partial

from .harness import INFERRY, RUNS, Json, Server, medians, report, run, server, timed, tool
from .julia import julia
from .scaling import tree

RULE = "add_int(%a, %a) => shl_int(%a, 1)"


def milliseconds(work: Callable[[], object]) -> str:
    work()
    return f"{1e3 * medians([[timed(work)] for _ in range(RUNS)])[0]:.1f} ms"


def over_grpc(on: Server, rpc: str, request: Json) -> None:
    command = [tool("grpcurl"), "-plaintext", "-max-msg-sz=1000000000", "-d", json.dumps(request), on.address]
    subprocess.run([*command, f"inferry.v1.CompileService/{rpc}"], check=True, stdout=subprocess.DEVNULL)


def interfaces() -> None:
    report("", "REST", "grpcurl", "command")
    with server() as one:
        for methods in (10, 10_000):
            world = one.world("prelude", tree(methods))
            subject: Json = {"world": world, "signature": {"text": "f1(Int64)"}}
            cases: list[tuple[str, Json, list[str]]] = [
                (
                    "Query",
                    {"compile": subject, "pattern": "add_int(%a, %a)", "reached": True},
                    ["query", "--reached", "add_int(%a, %a)"],
                ),
                ("Check", {"compile": subject}, ["check"]),
                ("Compile", subject | {"context": {"rules": [RULE]}}, ["compile", "--rule", RULE]),
                ("Explain", {"compile": subject}, ["explain", "miss"]),
                ("Explain", {"compile": subject, "topic": "TOPIC_INLINING"}, ["explain", "inlining"]),
            ]
            for rpc, request, arguments in cases:
                command = [INFERRY, *arguments, f"--server={one.url}", f"--world={world}", "--signature=f1(Int64)"]
                works: list[Callable[[], object]] = [
                    partial(one.send, f"/v1/{rpc.lower()}", json.dumps(request).encode()),
                    partial(over_grpc, one, rpc, request),
                    partial(run, command),
                ]
                report(f"{' '.join(arguments[:2])}, {methods:,} methods", *map(milliseconds, works))
        print(julia(one, "bench/features.jl").output, end="")
        record = next(it for it in one.call("/v1/compiles")["compiles"] if it.get("cause"))["id"]
        pages = ["overview", "overview?seconds=604800", "compiles", "compiles?filter=none", f"compiles/{record}"]
        for page in [*pages, f"compiles/{record}/instance", "worlds", f"worlds/{world}/diff"]:
            report(
                "dashboard: " + page.replace(record, "ID").replace(world, "ID"),
                milliseconds(partial(one.send, f"/v1/{page}")),
            )
