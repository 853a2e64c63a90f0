#!/usr/bin/env python3
"""compare.py INFERRY [FUNCTIONS]: times `inferry compile` beside sil-opt on the SIL of `large.py FUNCTIONS`, then on a
chain of 100,000 transparent calls and on 40 levels of doubling. Each figure is the median of five runs, in turns."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPTS = HERE.parents[1] / "scripts"
RUNS = 5
INT = "$Builtin.Int64"
FUNCTION = "$@convention(thin) (Builtin.Int64) -> Builtin.Int64"


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def measure(command: list[str], exit_code: int = 0) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert os.waitstatus_to_exitcode(status) == exit_code, command
    return Cost(seconds, usage.ru_maxrss / 1024)


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(c.seconds for c in costs), statistics.median(c.mebibytes for c in costs))


def peer_pass_seconds(command: list[str]) -> float:
    output = subprocess.run([*command, "-sil-print-pass-time"], capture_output=True, text=True, check=True)
    return float(re.search(r"([\d.]+) ms: mandatory-inlining", output.stderr)[1]) / 1e3


def on_new_server(inferry: str, sil: bytes) -> tuple[float, float, float]:
    """The seconds in the pass, for a first request, and for one with a function edited."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryDirectory() as folder:
        command = [inferry, "serve", "--listen", "127.0.0.1:0", "--database", f"sqlite://{folder}/cache.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]

                def post(text: bytes) -> float:
                    start = time.perf_counter()
                    opener.open(urllib.request.Request(f"{url}/v1/compile", text, {"Content-Type": "text/plain"})).read()
                    return time.perf_counter() - start

                cold = post(sil)
                metrics = opener.open(f"{url}/metrics").read().decode()
                in_pass = re.search(r'pass_seconds_sum\{pass="mandatory_inline"\} (\S+)', metrics)[1]
                return float(in_pass), cold, post(sil.replace(b"IntLiteral, 9999", b"IntLiteral, 9998", 1))
            finally:
                server.terminate()


def tower_sil(levels: int, calls: int) -> str:
    """Each function calls the next `calls` times, and then adds an instruction of its own."""

    def function(level: int) -> str:
        count = calls if level < levels else 0
        lines = [f"sil {'private [transparent] ' if level else ''}@f{level} : {FUNCTION} {{", f"bb0(%v0 : {INT}):"]
        for at in range(count):
            lines += [f"  %f{at} = function_ref @f{level + 1} : {FUNCTION}", f"  %v{at + 1} = apply %f{at}(%v{at}) : {FUNCTION}"]
        return "\n".join([*lines, f'  %r = builtin "int_ctpop_Int64"(%v{count} : {INT}) : {INT}', f"  return %r : {INT}", "}\n"])

    return "sil_stage canonical\nimport Builtin\n" + "".join(map(function, range(levels + 1)))


def tower_ir(levels: int, calls: int) -> str:
    functions = (f"@transparent f{at}(%x) = ctpop_int({f'f{at + 1}(' * calls}%x{')' * calls})\n" for at in range(levels))
    return "".join(functions) + f"f{levels}(%x) = %x\ncompile f0(Int64)\n"


def main(inferry: str, functions: str = "1000") -> None:
    root = subprocess.check_output([SCRIPTS / "tool", "swift"], text=True).strip()
    with tempfile.TemporaryDirectory(dir=f"{root}/tmp") as name:
        swift, sil = Path(name, "large.swift"), Path(name, "large.sil")
        for path, command in [(swift, [HERE / "large.py", functions]), (sil, [SCRIPTS / "swift/emit", swift])]:
            with path.open("wb") as file:
                subprocess.run(command, stdout=file, check=True)
        ours = [inferry, "compile", str(sil)]
        peer = [str(SCRIPTS / "swift/swift-tool"), "sil-opt", "-module-name", "m", "-sil-verify-none", "-mandatory-inlining"]
        peer.append(str(sil).removeprefix(root))

        # These come first, because a child's peak memory starts from its parent's.
        own, other = (median(list(costs)) for costs in zip(*[(measure(ours), measure(peer)) for _ in range(RUNS)]))
        turns = [(peer_pass_seconds(peer), *on_new_server(inferry, sil.read_bytes())) for _ in range(RUNS)]
        peer_pass, own_pass, cold, edited = map(statistics.median, zip(*turns))
        print(f"large.py {functions}: {sil.stat().st_size / 1e6:.0f} MB of SIL        inferry   sil-opt   ratio")
        for what, a, b in [
            ("whole command, seconds", own.seconds, other.seconds),
            ("peak memory, MiB", own.mebibytes, other.mebibytes),
            ("the pass alone, seconds", own_pass, peer_pass),
        ]:
            print(f"{what:32}{a:10.3f}{b:10.3f}{b / a:8.1f}")
        print(f"REST, seconds: {cold:.3f} with an empty cache, {edited:.3f} after editing one function")

        for what, levels, calls, exit_code in [("chain of 100,000", 100_000, 1, 0), ("40 levels of doubling", 40, 2, 1)]:
            for suffix, tower in [("sil", tower_sil), ("ir", tower_ir)]:
                path = Path(name, f"tower.{suffix}")
                path.write_text(tower(levels, calls))
                cost = median([measure([inferry, "compile", str(path)], exit_code) for _ in range(RUNS)])
                print(f"{what}, .{suffix}: {cost.seconds:.3f} s, {cost.mebibytes:.0f} MiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
