module OpaqueClosureAmongFunctions
# An opaque closure is called through the closure wherever it comes from.
const HALVE = Base.Experimental.@opaque (x::Int) -> x ÷ 2
const FUNCTIONS = (HALVE, abs)
either(first, x) = (first ? HALVE : abs)(x)
held(x) = FUNCTIONS[1](x)
splatted(xs) = HALVE(xs...)
mapped(x) = map(HALVE, (x, 4))
folded() = HALVE(8)
calls() = Any[(either, true, -6), (either, false, -6), (held, 6), (splatted, (6,)), (mapped, 6), (folded,)]
end
