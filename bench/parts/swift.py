"""Mandatory inlining beside sil-opt, on the SIL of `large.py 1000`; then a long chain and a doubling one."""

import re
import subprocess
import tempfile
from pathlib import Path

from .harness import INFERRY, ROOT, RUNS, medians, report, run, server, timed, tool

INT = "$Builtin.Int64"
FUNCTION = "$@convention(thin) (Builtin.Int64) -> Builtin.Int64"


def peer_pass_seconds(command: list[str]) -> float:
    output = subprocess.run([*command, "-sil-print-pass-time"], capture_output=True, text=True, check=True)
    return float(re.findall(r"([\d.]+) ms: mandatory-inlining", output.stderr)[0]) / 1e3


def on_new_server(sil: bytes) -> list[float]:
    """The seconds in the pass, for a first request, and for one with a function edited."""
    edited = sil.replace(b"IntLiteral, 9999", b"IntLiteral, 9998", 1)
    with server() as one:
        cold = timed(lambda: one.send("/v1/compile", sil, "text/plain"))
        return [one.metric("pass_seconds_sum"), cold, timed(lambda: one.send("/v1/compile", edited, "text/plain"))]


def tower_sil(levels: int, calls: int) -> str:
    """Each function calls the next `calls` times, and then adds an instruction of its own."""

    def function(level: int) -> str:
        count = calls if level < levels else 0
        lines = [f"sil {'private [transparent] ' if level else ''}@f{level} : {FUNCTION} {{", f"bb0(%v0 : {INT}):"]
        for at in range(count):
            lines += [
                f"  %f{at} = function_ref @f{level + 1} : {FUNCTION}",
                f"  %v{at + 1} = apply %f{at}(%v{at}) : {FUNCTION}",
            ]
        return "\n".join(
            [*lines, f'  %r = builtin "int_ctpop_Int64"(%v{count} : {INT}) : {INT}', f"  return %r : {INT}", "}\n"]
        )

    return "sil_stage canonical\nimport Builtin\n" + "".join(map(function, range(levels + 1)))


def tower_ir(levels: int, calls: int) -> str:
    functions = (
        f"@transparent f{at}(%x) = ctpop_int({f'f{at + 1}(' * calls}%x{')' * calls})\n" for at in range(levels)
    )
    return "".join(functions) + f"f{levels}(%x) = %x\ncompile f0(Int64)\n"


def beside_sil_opt() -> None:
    root = tool("swift")
    with tempfile.TemporaryDirectory(dir=f"{root}/tmp") as name:
        swift, sil = Path(name, "large.swift"), Path(name, "large.sil")
        swift.write_text(run(["bench/swift/large.py", "1000"]).output)
        sil.write_text(run(["scripts/swift/emit", "--no-locations", swift]).output)
        peer = [
            f"{ROOT}/scripts/swift/swift-tool",
            "sil-opt",
            "-module-name",
            "m",
            "-sil-verify-none",
            "-mandatory-inlining",
        ]
        peer.append(str(sil).removeprefix(root))
        rows = []
        for _ in range(RUNS):
            own, other = run([INFERRY, "compile", sil], INFERRY_URL=""), run(peer)
            rows.append(
                [
                    own.seconds,
                    other.seconds,
                    own.mebibytes,
                    other.mebibytes,
                    *on_new_server(sil.read_bytes()),
                    peer_pass_seconds(peer),
                ]
            )
        seconds, peer_seconds, memory, peer_memory, in_pass, cold, edited, in_peer_pass = medians(rows)
        report(f"{sil.stat().st_size / 1e6:.0f} MB of SIL", "Inferry", "sil-opt", "ratio")
        for what, a, b in [
            ("whole command, s", seconds, peer_seconds),
            ("peak memory, MiB", memory, peer_memory),
            ("the pass alone, s", in_pass, in_peer_pass),
        ]:
            report(what, f"{a:.3f}", f"{b:.3f}", f"{b / a:.1f}x")
        report("REST with an empty cache, and after editing one function", f"{cold:.3f} s", f"{edited:.3f} s")

        for what, levels, calls, exit_code in [
            ("chain of 100,000", 100_000, 1, 0),
            ("40 levels of doubling", 40, 2, 1),
        ]:
            for suffix, tower in [("sil", tower_sil), ("ir", tower_ir)]:
                path = Path(name, f"tower.{suffix}")
                path.write_text(tower(levels, calls))
                costs = [run([INFERRY, "compile", path], exit_code, INFERRY_URL="") for _ in range(RUNS)]
                seconds, memory = medians([(cost.seconds, cost.mebibytes) for cost in costs])
                report(f"{what}, .{suffix}", f"{seconds:.3f} s", f"{memory:.0f} MiB")
