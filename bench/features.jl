# Times each feature through the Julia client: the first call, which may compile, and a later one.

push!(LOAD_PATH, "@stdlib")
using Inferry, Printf

small(x) = 2x + 1.5
large(text) = sort!([string(key, "=", round(log(count); digits = 2)) for (key, count) in pairs(length.(split(text)))])

const RULES = Inferry.Context(; rules = ["add_float(mul_float(%a, %b), %c) => muladd(%a, %b, %c)"])

Inferry.sync()
for (f, types) in ((small, (Float64,)), (large, (String,))), (name, feature) in (
    "code_ircode" => () -> Inferry.code_ircode(f, types),
    "query" => () -> Inferry.query("add_int(%a, 1)", f, types; reached = true),
    "check" => () -> Inferry.check(f, types),
    "rewrite" => () -> Inferry.code_ircode(f, types; context = RULES),
    "explain" => () -> Inferry.explain(f, types),
    "explain inlining" => () -> Inferry.explain(f, types; topic = :inlining),
)
    precompile(feature, ())
    @printf("%-62s%11.1f ms%11.1f ms\n", "Julia: $name, $f; first and again", 1e3 * @elapsed(feature()), 1e3 * @elapsed(feature()))
end
