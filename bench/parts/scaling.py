"""How time and memory grow with ten times the input."""

import json
import tempfile
from collections.abc import Callable
from functools import partial

from .harness import INFERRY, RUNS, medians, new_database, report, run, server, timed


def tree(methods: int) -> str:
    """Each method calls two others, so a leaf has few transitive callers."""

    def method(at: int) -> str:
        calls = [f"f{child}(%x)" if child <= methods else "%x" for child in (2 * at, 2 * at + 1)]
        return f"@noinline f{at}(%x::Int64) = {calls[0]} + {calls[1]}\n"

    return "".join(map(method, range(1, methods + 1))) + "compile f1(Int64)\n"


def long_function(steps: int) -> str:
    step = "    branch $x < %y, a{0}, b{0}\na{0}:\n    $x = ($x * $x) + {0}\nb{0}:\n"
    body = "".join(map(step.format, range(steps)))
    return f"function f(%x::Int64, %y::Int64)\n    $x = %x\n{body}    return $x\nend\n"


def many_methods(count: int) -> str:
    return "".join(f"struct T{at} end\nf(::T{at}, %x::Int64) = %x + {at}\n" for at in range(count))


def value_methods(count: int) -> str:
    return "".join(f"f(::Val{{{at}}}, %x::Int64) = %x + {at}\n" for at in range(count))


def report_growth(what: str, measure: Callable[[int], list[float]], size: int) -> None:
    small, large = (medians([measure(it) for _ in range(RUNS)]) for it in (size, 10 * size))
    times = [f"{small[0] * 1e3:.1f} ms", f"{large[0] * 1e3:.1f} ms", f"{large[0] / small[0]:.1f}x"]
    report(f"{what}: {size:,} and {10 * size:,}", *times, f"memory {large[1] / small[1]:.1f}x")


def command(program: Callable[[int], str], arguments: list[str], size: int) -> list[float]:
    with tempfile.NamedTemporaryFile("w", suffix=".ir") as file:
        file.write(program(size))
        file.flush()
        cost = run([INFERRY, *arguments, file.name], INFERRY_URL="")
    return [cost.seconds, cost.mebibytes]


def stored(count: int) -> list[float]:
    """Starts a server on a database with this many instances, and fetches them all."""
    database, signatures = new_database(), [{"text": f"f(Val{{{at}}}, Int64)"} for at in range(count)]
    with server(database=database) as first:
        world = first.world("prelude", "f(::Val{N}, %x) where N = %x + N")
        batch = json.dumps({"world": world, "signatures": signatures}).encode()
        first.send("/v1/compile/batch", batch)
        first.call("/v1/statistics")
    with server(database=database) as second:
        seconds = timed(lambda: second.send("/v1/compile/batch", batch))
        assert second.metric("instances_inferred_total") == 0
        return [seconds, second.peak_mebibytes()]


def query(instructions: int) -> list[float]:
    with server("--max-instructions=8000000", "--max-request-memory=8192", "--memory=16384") as one:
        compile_ = {
            "world": one.world("prelude", long_function(instructions // 6)),
            "signature": {"text": "f(Int64, Int64)"},
        }
        request = {"compile": compile_, "pattern": "add_int(mul_int(%x, %x), 7)"}
        assert int(one.call("/v1/query", request)["instructions"]) > 0.99 * instructions
        return [timed(lambda: one.call("/v1/query", request)), one.peak_mebibytes()]


def sizes() -> None:
    report_growth("methods in a module", partial(command, tree, ["compile"]), 10_000)
    report_growth("branches in a function", partial(command, long_function, ["compile"]), 10_000)
    report_growth("methods of one function", partial(command, many_methods, ["compile"]), 5000)
    report_growth("methods that differ in a parameter", partial(command, value_methods, ["compile"]), 5000)
    report_growth("stored instances", stored, 2000)
    report_growth("instructions in a query", query, 100_000)


def edit(methods: int, worlds: int) -> list[float]:
    """Compiles after an edit of one leaf, in a program that has had unrelated edits since it was last compiled."""
    with server() as one:
        world = one.world("prelude", tree(methods))
        one.compile(world, "f1(Int64)")
        world = one.world(world, *(f"other{at}() = 1" for at in range(worlds)))
        world, before = (
            one.world(world, f"@noinline f{methods}(%x::Int64) = 1.5"),
            one.metric("instances_inferred_total"),
        )
        one.call("/v1/statistics")
        seconds = timed(lambda: one.compile(world, "f1(Int64)"))
        return [seconds, one.metric("instances_inferred_total") - before]


def edits() -> None:
    for methods, worlds in [(10_000, 100), (100_000, 100), (10_000, 10_000)]:
        seconds, inferred = medians([edit(methods, worlds) for _ in range(RUNS)])
        report(
            f"an edit of one leaf: {methods:,} methods, {worlds:,} worlds",
            f"{seconds * 1e3:.1f} ms",
            f"{inferred:.0f} inferred",
        )
