"""Writes small modules whose compiled code, types or messages are far larger than they are, and damages others."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from random import Random

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = [
    path.read_text()
    for folder in ["examples", "compiler/tests/compiler/cases"]
    for path in (ROOT / folder).glob("*.ir")
]
SIL_SAMPLES = [path.read_text() for folder in ["examples", "sil/tests/sil"] for path in (ROOT / folder).glob("*.sil")]

STRUCTS = "struct Two{A, B}; a::A; b::B end\nmutable struct Cell{T}; x::T end\n"

# Each makes something larger from `%x`.
STEPS = [
    "(%x, %x)",
    "(%x,)",
    "(%x..., %x...)",
    "new Two{typeof(%x), typeof(%x)}(%x, %x)",
    "new Cell{typeof((%x, %x))}((%x, %x))",
    "Tuple{typeof(%x), typeof(%x)}",
    "Tuple{%x, %x}",
    "Two{%x, %x}",
    "Union{Ptr{%x}, Cell{%x}, %x}",
    "Val{(%x, %x)}",
    "svec(%x, %x)",
    "ifelse(unknown, (%x, 1), (1.5, %x))",
    "partial_apply d(%x, %x)",
    "(%x * %x) + %x",
    "(%x, TEXT)",
]

# What becomes of the large value `%v`.
ENDINGS = [
    "%v",
    "%v === %v",
    "missing_method(%v)",
    "unknown(%v)",
    "apart(%v)",
    "isa(%v, typeof(%v))",
    "sizeof(%v)",
    "throw(%v)",
    "typeassert(%v, Int64)",
    "cycle(%v)",
    "grow(%v)",
    "generated(%v)",
]

HELPERS = """global unknown::Any
missing_method(::Nothing) = 1
@noinline apart(%x) = unknown(%x)
@transparent cycle(%x) = cycle(%x)
grow(%x) = grow(d(%x))
@generated @bodiless function generated(%x) end
"""

MARKS = ["", "", "@inline ", "@noinline ", "@transparent ", "@aggressive_constprop "]


@dataclass
class Module:
    text: str
    path: str = "fuzz.ir"
    signature: str = "f(Int64)"


def size(random: Random) -> int:
    return random.choice([1, 3, 8, 14, 18, 22, 26, 40, 60, 200])


def amplifier(random: Random) -> Module:
    count, mark = size(random), random.choice(MARKS)
    text = "x" * random.choice([1, 100, 50_000])
    start = random.choice(["%x", "%x", "1", "Int64", "TEXT", "(%x,)", "nothing"])
    head = f'{STRUCTS}{HELPERS}const TEXT = "{text}"\n{mark}d(%x) = {random.choice(STEPS)}\n'
    match random.randrange(3):
        case 0:
            steps = f"%v = {'d(' * count}{start}{')' * count}\n"
        case 1:
            steps = f"$v = {start}\n" + "$v = d($v)\n" * count + "%v = copy $v\n"
        case _:
            mark = random.choice(MARKS)
            head += f"{mark}g0(%x) = d(%x)\n"
            head += "".join(f"{mark}g{at + 1}(%x) = g{at}(g{at}(%x))\n" for at in range(min(count, 60)))
            steps = f"%v = g{min(count, 60)}({start})\n"
    uses = f"{random.choice(['unknown(%v)', 'apart(%v)', 'unknown(TEXT)'])}\n" * random.choice([0, 0, 1, 800])
    return Module(f"{head}function f(%x::Int64)\n{steps}{uses}return {random.choice(ENDINGS)}\nend\ncompile f(Int64)\n")


def definitions(random: Random) -> Module:
    """A chain of constants or types, each of which has two of the one before."""
    count = size(random)
    first, step = random.choice(
        [
            ("const T0 = Int64", "const T{1} = Tuple{{T{0}, T{0}}}"),
            ("const T0 = Union{Int8, Int16}", "const T{1} = Tuple{{T{0}, T{0}}}"),
            ("const T0 = (Ptr{S} where S)", "const T{1} = (Two{{<:T{0}, <:T{0}}})"),
            ("const T0 = 1", "const T{1} = (T{0}, T{0})"),
            ("struct T0 end", "struct T{1}; a::T{0}; b::T{0} end"),
            ("struct T0; a::Int8 end", "struct T{1}; a::Union{{T{0}, Nothing}}; b::T{0} end"),
            ("struct T0{S}; a::S end", "struct T{1}{{S}}; a::T{0}{{Tuple{{S, S}}}}; b::T{0}{{Ptr{{S}}}} end"),
            ("abstract type T0{S} end", "abstract type T{1}{{S}} <: T{0}{{Tuple{{S, S}}}} end"),
        ]
    )
    last = f"T{count}{{Int8}}" if "{S}" in first and "where" not in first else f"T{count}"
    chain = "\n".join([first, *(step.format(at, at + 1) for at in range(count))])
    body = random.choice(["{0}", "sizeof({0})", "isa(unknown, {0})", "typeassert(unknown, {0})", "apart({0})"])
    method = random.choice(["", f"apart(::{last}) = 1\n", f"apart(::Type{{{last}}}) = 1\n"])
    return Module(
        f"{STRUCTS}{HELPERS}d(%x) = %x\n{chain}\n{method}f(%x::Int64) = {body.format(last)}\ncompile f(Int64)\n"
    )


def hard_subtyping(random: Random) -> Module:
    """The pigeonhole principle: a tuple of unions, and a union that covers it only case by case."""
    holes = min(size(random), 9)

    def member(fixed: Iterable[int], name: str) -> str:
        elements = dict.fromkeys(range((holes + 1) * holes), "E") | dict.fromkeys(fixed, name)
        return f"Tuple{{{', '.join(elements.values())}}}"

    starts = range(0, (holes + 1) * holes, holes)
    cover = [member(range(start, start + holes), "Int8") for start in starts]
    cover += [member([a + hole, b + hole], "Int16") for a, b in combinations(starts, 2) for hole in range(holes)]
    types = f"const E = Union{{Int8, Int16}}\nconst A = {member([], 'E')}\nconst B = Union{{{', '.join(cover)}}}\n"
    uses = "unknown(g(typeassert(unknown, A)))\n" * random.choice([1, 50])
    return Module(
        f"global unknown::Any\n{types}g(::B) = 1\ng(%x) = 2\nfunction f(%x::Int64)\n{uses}return A <: B\nend\n"
    )


def damaged(random: Random, text: str) -> str:
    lines = text.splitlines()
    for _ in range(random.randrange(4)):
        at = random.randrange(len(lines))
        match random.randrange(4):
            case 0:
                lines.insert(at, random.choice(lines))
            case 1:
                lines[at] = ""
            case 2:
                lines[at] = re.sub(
                    r"\d+", lambda _: str(random.choice([0, 2**16, 2**31, 2**63 - 1])), lines[at], count=1
                )
            case _:
                lines[at] = random.choice(MARKS) + lines[at]
    return "\n".join(lines) + "\n"


def doubling_sil(random: Random) -> Module:
    def function(at: int) -> str:
        calls = f"  %1 = function_ref @f{at - 1} : $@convention(thin) () -> ()\n"
        calls += "".join(f"  %{it} = apply %1() : $@convention(thin) () -> ()\n" for it in (2, 3))
        body = (calls if at else "") + "  %4 = tuple ()\n  return %4 : $()\n"
        return f"sil [transparent] [ossa] @f{at} : $@convention(thin) () -> () {{\nbb0:\n{body}}}\n"

    return Module("sil_stage raw\n" + "".join(map(function, range(size(random) + 1))), "fuzz.sil")


def module(random: Random) -> Module:
    match random.randrange(20):
        case 0:
            return hard_subtyping(random)
        case 1:
            return doubling_sil(random)
        case 2:
            return Module(damaged(random, random.choice(SIL_SAMPLES)), "fuzz.sil")
        case 3 | 4 | 5:
            return Module(damaged(random, random.choice(SAMPLES)))
        case 6 | 7 | 8 | 9:
            return definitions(random)
        case 10 | 11:
            return Module(damaged(random, amplifier(random).text))
        case _:
            return amplifier(random)
