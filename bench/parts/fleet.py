"""A million mixed requests to a fleet whose workers and database keep failing. Each answer is checked."""

import json
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from subprocess import run

from .harness import Json, Server, new_database, psql, report, server

REQUESTS = int(os.environ.get("INFERRY_BENCH_REQUESTS", "1000000"))
CLIENTS = 8
FAULT_SECONDS, CALM_SECONDS = 3, 5
OPTIONS = ["--max-seconds=5", "--max-query-seconds=2"]
PROGRAM = "@noinline shifted(%x) = %x + K\nf(%x) = %x + K\ng(::Val{N}) where N = f(N)\ntop(%x) = shifted(%x)\n"

# A request may fail for these reasons while a fault lasts. Any other failure is a wrong answer.
OUTAGES = {"DATABASE", "NO_WORKER", "DEADLINE_EXCEEDED", "OVERLOADED"}


class Outage(Exception):
    pass


@dataclass(frozen=True)
class World:
    """One that the fleet has acknowledged, and its value of `K`."""

    id: str
    module: str
    constant: int


@dataclass
class Client:
    connection: HTTPConnection
    random: random.Random
    worlds: list[World]
    ref: str
    # What the ref may name: the last world that was acknowledged, and any that it was asked to name since.
    ref_targets: set[str] = field(default_factory=lambda: {""})
    outcomes: Counter[str] = field(default_factory=Counter)

    def send(self, path: str, message: Json | None = None) -> bytes:
        body = None if message is None else json.dumps(message)
        self.connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        content = response.read()
        if response.status != 200:
            self.fail(json.loads(content))
        self.outcomes["answered"] += 1
        return content

    def fail(self, error: Json) -> None:
        assert error["reason"] in OUTAGES, error
        self.outcomes[error["reason"]] += 1
        raise Outage

    def some_world(self) -> World:
        """Mostly one of the latest, as on a farm."""
        return self.random.choice(self.worlds if self.random.random() < 0.05 else self.worlds[-20:])

    def upload(self) -> None:
        constant = self.random.randrange(1000, 1 << 40)
        parent = self.random.choice(self.worlds[:50])
        modules = [{"file": {"path": "fleet.ir", "text": f"const K = {constant}"}}]
        made = json.loads(self.send("/v1/worlds", {"parent": parent.id, "modules": modules}))["worlds"][0]
        self.worlds.append(World(made["id"], made["module"], constant))

    def compile(self, world: World | None = None) -> None:
        world, number = world or self.some_world(), self.random.randrange(4)
        request = {"world": world.id, "signature": {"text": f"g(Val{{{number}}})"}}
        content = self.send("/v1/compile", request)
        assert b"return %d " % (world.constant + number) in content, (world, number, content)

    def compile_batch(self) -> None:
        world = self.some_world()
        request = {"world": world.id, "signatures": [{"text": f"g(Val{{{number}}})"} for number in range(8)]}
        for line in self.send("/v1/compile/batch", request).splitlines():
            result = json.loads(line)
            if "error" in result:
                assert result["error"]["reason"] in OUTAGES, result
            else:
                assert b"return %d " % (world.constant + result.get("index", 0)) in line, (world, line)

    def query(self) -> None:
        world = self.some_world()
        compile_ = {"world": world.id, "signature": {"text": "top(Int64)"}}
        request = {"compile": compile_, "pattern": f"add_int(%x, {world.constant})", "reached": True}
        assert len(json.loads(self.send("/v1/query", request))["matches"]) == 1, world

    def find_module(self) -> None:
        world = self.some_world()
        assert json.loads(self.send("/v1/modules/find", {"keys": [world.module]}))["digests"] == [world.module]

    def read_ref(self) -> str:
        refs = json.loads(self.send(f"/v1/refs?prefix={self.ref}")).get("refs", [])
        target: str = refs[0]["world"]["id"] if refs else ""
        assert target in self.ref_targets, (self.ref, target, self.ref_targets)
        return target

    def move_ref(self) -> None:
        expected, world = self.read_ref(), self.some_world()
        is_certain = self.ref_targets == {expected}
        self.ref_targets.add(world.id)
        try:
            self.send("/v1/refs/update", {"name": self.ref, "expected": expected, "world": world.id})
        except AssertionError as refusal:
            # An earlier update that got no answer may have taken effect since the ref was read.
            if is_certain or "REF_" not in str(refusal):
                raise
            self.outcomes["answered"] += 1
        else:
            self.ref_targets = {world.id}

    def work(self, requests: int) -> None:
        actions: dict[Callable[[], None], int] = {
            self.compile: 935,
            self.query: 25,
            self.find_module: 20,
            self.compile_batch: 10,
            self.upload: 5,
            self.move_ref: 5,
        }
        while self.outcomes.total() < requests:
            try:
                self.random.choices(list(actions), list(actions.values()))[0]()
            except Outage:
                time.sleep(0.01)


@contextmanager
def frozen(pids: list[int]) -> Iterator[None]:
    def signal_all(number: int) -> None:
        for pid in pids:
            if Path(f"/proc/{pid}").exists():
                os.kill(pid, number)

    signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(signal.SIGCONT)


class Faults:
    """Each fault lasts for a few seconds, and is then mended."""

    def __init__(self, stack: ExitStack, database: str) -> None:
        self.stack, self.database, self.random = stack, database, random.Random(0)
        self.workers = [self.start_worker("127.0.0.1:0") for _ in range(2)]

    def start_worker(self, address: str) -> Server:
        return self.stack.enter_context(server(*OPTIONS, database=self.database, kind="worker", address=address))

    def worker_killed(self) -> None:
        at = self.random.randrange(len(self.workers))
        os.kill(self.workers[at].pid, signal.SIGKILL)
        time.sleep(FAULT_SECONDS)
        self.workers[at] = self.start_worker(self.workers[at].address)

    def worker_frozen(self) -> None:
        with frozen([self.random.choice(self.workers).pid]):
            time.sleep(FAULT_SECONDS)

    def postgres_restarted(self) -> None:
        run([os.environ["INFERRY_TEST_PG_CTL"], "restart", "--mode=immediate", "--log=log"], check=True)

    def postgres_frozen(self) -> None:
        postmaster = int((Path(psql("SHOW data_directory")) / "postmaster.pid").read_text().split()[0])
        with frozen([postmaster]):
            children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
            with frozen(list(map(int, children))):
                time.sleep(FAULT_SECONDS)

    def postgres_read_only(self) -> None:
        for setting, seconds in [("on", FAULT_SECONDS), ("off", 0)]:
            psql(f"ALTER SYSTEM SET default_transaction_read_only = {setting}", "SELECT pg_reload_conf()")
            time.sleep(seconds)


def under_faults() -> None:
    database, caused, start = new_database(), Counter[str](), time.perf_counter()
    with ExitStack() as stack:
        faults = Faults(stack, database)
        front = stack.enter_context(
            server(*OPTIONS, *(f"--worker={it.url}" for it in faults.workers), database=database)
        )
        modules = [{"file": {"path": "fleet.ir", "text": PROGRAM + "const K = 1000"}}]
        first = front.call("/v1/worlds", {"parent": "prelude", "modules": modules})["worlds"][0]
        worlds = [World(first["id"], first["module"], 1000)]
        clients = [
            Client(HTTPConnection(front.address), random.Random(at), worlds, f"client-{at}") for at in range(CLIENTS)
        ]
        kinds = [
            faults.worker_killed,
            faults.postgres_frozen,
            faults.worker_frozen,
            faults.postgres_restarted,
            faults.postgres_read_only,
        ]
        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(client.work, REQUESTS // CLIENTS) for client in clients]
            while not all(it.done() for it in running) and not any(it.done() and it.exception() for it in running):
                time.sleep(CALM_SECONDS)
                fault = kinds[caused.total() % len(kinds)]
                fault()
                caused[fault.__name__] += 1
            if any(it.done() and it.exception() for it in running):
                os.kill(front.pid, signal.SIGKILL)
            failures = [error for it in running if isinstance(error := it.exception(), AssertionError)]
            assert not failures, failures
            for it in running:
                it.result()
    outcomes = sum((client.outcomes for client in clients), Counter[str]())
    report("requests, and seconds", f"{outcomes.total():,}", f"{time.perf_counter() - start:.0f}")
    for name, count in [*outcomes.most_common(), *caused.items()]:
        report(f"  {name.replace('_', ' ').lower()}", f"{count:,}")
    with server(database=database) as fresh:
        for client in clients:
            client.connection = fresh.connection
            client.read_ref()
        for world in worlds:
            clients[0].compile(world)
    report("acknowledged worlds that a new server has; wrong answers", f"{len(worlds):,}", "0")
