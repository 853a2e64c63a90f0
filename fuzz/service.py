"""service.py SECONDS [SEED]: sends small modules to a server, through every output and RPC.

Any refusal is fine. It is a fault if the server dies, passes its cap on memory, reports an internal error, or is still
at work a second after a request's deadline. Each module that causes one is kept in target/fuzz.
"""

import json
import os
import re
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from random import Random

from modules import ROOT, Module, module
from parts.harness import Json, Server, server

DEADLINE, THREADS, MEMORY, REQUEST_MEMORY = 3, 2, 256, 256
# What docs/operations.md allows: what is kept, the bodies and replies in flight, and each thread's request.
CAP = 1.25 * MEMORY + MEMORY / 4 + 1.25 * THREADS * REQUEST_MEMORY
OPTIONS = [
    f"--max-seconds={DEADLINE}",
    f"--threads={THREADS}",
    f"--memory={MEMORY}",
    f"--max-request-memory={REQUEST_MEMORY}",
]
RULES = [[], [], [], ["d(%x) => d(d(%x))"], ["unknown(%x) => unknown((%x, %x))"], ["tuple(%a, %a) => (%a, 1)"]]
CONDITIONS = ["DYNAMIC_DISPATCH", "NO_METHOD", "ALLOCATION", "ABSTRACT_RESULT", "NON_PRIMITIVE"]


class Fault(Exception):
    pass


class Session:
    def __init__(self, target: Server, outcomes: Counter[str], routes: set[str]) -> None:
        self.target, self.outcomes, self.routes, self.longest = target, outcomes, routes, 0.0

    def send(self, route: str, message: Json | None = None, accept: str = "application/json", **parts: str) -> Json:
        """The reply, or nothing if it is an error or not one JSON message."""
        connection, start = self.target.connection, time.perf_counter()
        body = None if message is None else json.dumps(message)
        headers = {"Content-Type": "application/json", "Accept": accept}
        connection.request("POST" if body else "GET", route.format(**parts), body, headers)
        response = connection.getresponse()
        content = response.read()
        while self.target.metric("threads_busy") > 0 and time.perf_counter() < start + 10 * DEADLINE:
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        self.longest = max(self.longest, seconds)
        self.outcomes[str(response.status)] += 1
        if seconds > DEADLINE + 1:
            raise Fault(f"{route} {str(body)[-200:]} kept a thread for {seconds:.1f} s")
        if response.status == 500 or re.search(rb'"reason": ?"INTERNAL"', content[:10_000]):
            raise Fault(f"{route} {str(body)[-200:]}: {content[:500]!r}")
        if response.status != 200:
            return {}
        self.routes.add(route)
        reply: Json = json.loads(content) if accept == "application/json" and "batch" not in route else {}
        return reply

    def exercise(self, random: Random, subject: Module) -> None:
        file = {"path": subject.path, "text": subject.text}
        context = {"rules": random.choice(RULES), "inlineCost": random.choice([100, 100, 2**32 - 1])}
        whole = {"files": [file], "context": context}
        if subject.path.endswith(".sil"):
            self.send("/v1/compile", {"files": [file], "changes": random.random() < 0.5})
            return
        made = self.send("/v1/worlds", {"parent": "prelude", "modules": [{"file": file}]})
        if not made:
            return
        world = made["worlds"][0]
        if random.random() < 0.5 and "f(%x::Int64)" in subject.text:
            whole = {"world": world["id"], "signature": {"text": subject.signature}, "context": context}
        steps = list(self.steps(random, whole, world))
        for route, message, accept in random.sample(steps, 5):
            reply = self.send(route, message, accept, world=world["id"])
            for instance in reply.get("instances", [])[:1] if route == "/v1/compile" else []:
                self.send("/v1/instances/{id}", id=instance["id"])
        if random.random() < 0.2:
            for record in self.send("/v1/compiles").get("compiles", [])[:2]:
                self.send("/v1/compiles/{id}", id=record["id"])
                self.send("/v1/compiles/{id}/instance", id=record["id"])

    def steps(self, random: Random, whole: Json, world: Json) -> Iterator[tuple[str, Json | None, str]]:
        as_json, any_media = "application/json", random.choice(["application/x-protobuf", "text/plain"])
        for output in ["TEXT", "TEXT", "CODE", "TYPES"]:
            request = whole | {
                "output": f"OUTPUT_{output}",
                "changes": random.random() < 0.3,
                "timings": random.random() < 0.2,
            }
            yield "/v1/compile", request, random.choice([as_json, as_json, any_media])
        batch = {"world": world["id"], "signatures": [{"text": "f(Int64)"}, {"text": "d(Any)"}]}
        yield "/v1/compile/batch", batch | {"output": random.choice(["OUTPUT_TEXT", "OUTPUT_CODE"])}, as_json
        pattern = random.choice(["%f(%x)", "tuple(%a, %b)", "%f(%x, %x)"])
        yield "/v1/query", {"compile": whole, "pattern": pattern, "reached": random.random() < 0.5}, as_json
        conditions = [f"CONDITION_{name}" for name in CONDITIONS]
        check = {"compile": whole, "conditions": conditions, "throwing": True, "sarif": random.random() < 0.5}
        yield "/v1/check", check, as_json
        for topic in ["MISS", "INLINING"]:
            yield "/v1/explain", {"compile": whole, "topic": f"TOPIC_{topic}"}, as_json
        edit = [{"file": {"path": "edit.ir", "text": "d(%x) = 1"}}]
        invalidation = {"compile": {"world": world["id"]}, "topic": "TOPIC_INVALIDATION", "modules": edit}
        yield "/v1/explain", invalidation, as_json
        yield "/v1/worlds/{world}/diff", None, as_json
        yield random.choice(
            [
                ("/v1/worlds/{world}/history", None, as_json),
                ("/v1/modules/find", {"keys": [world["module"]]}, as_json),
                ("/v1/refs/update", {"name": f"fuzz-{random.randrange(100)}", "world": world["id"]}, as_json),
                ("/v1/purge", {"world": world["id"]}, as_json),
                *((f"/v1/{name}", None, as_json) for name in ["worlds", "refs", "supplied", "statistics", "overview"]),
            ]
        )


def enforce_cap(target: Server, ended: threading.Event, peaks: list[float]) -> None:
    while not ended.wait(0.05) and "VmHWM" in Path(f"/proc/{target.pid}/status").read_text():
        peaks.append(max(peaks.pop(), target.peak_mebibytes()))
        if target.peak_mebibytes() > CAP:
            os.kill(target.pid, signal.SIGKILL)


def main(seconds: int, seed: int) -> int:
    end, faults, longest, peaks, first = time.perf_counter() + seconds, 0, 0.0, [0.0], seed
    outcomes: Counter[str] = Counter()
    routes: set[str] = set()
    while time.perf_counter() < end:
        with server(*OPTIONS) as target:
            session, ended = Session(target, outcomes, routes), threading.Event()
            watcher = threading.Thread(target=enforce_cap, args=(target, ended, peaks))
            watcher.start()
            try:
                while time.perf_counter() < end:
                    seed += 1
                    random = Random(seed)
                    subject = module(random)
                    session.exercise(random, subject)
            except (Fault, OSError, HTTPException) as fault:
                kept = ROOT / f"target/fuzz/service-{seed}{Path(subject.path).suffix}"
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(subject.text)
                cause = str(fault) if isinstance(fault, Fault) else f"the server died, or passed {CAP:.0f} MiB"
                print(f"FAULT with {kept.relative_to(ROOT)}: {cause}", flush=True)
                faults += 1
                os.kill(target.pid, signal.SIGKILL)
            finally:
                ended.set()
                watcher.join()
                longest = max(longest, session.longest)
    print(
        f"{seed - first} modules, {outcomes.total()} requests by status {dict(outcomes)}, {len(routes)} routes answered"
    )
    print(
        f"longest {longest:.2f} s with a deadline of {DEADLINE} s; peak {peaks[0]:.0f} MiB of {CAP:.0f}; {faults} faults"
    )
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0))
