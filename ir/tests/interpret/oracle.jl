# Usage: julia oracle.jl SEED. Prints calls of intrinsics and builtins, and layouts, with Julia's answers.

@nospecialize

include("../types/encode.jl")

"Compiled conversions are the reference, because the runtime's round wide integers twice."
module Compiled
for name in (:sitofp, :uitofp, :fptosi, :fptoui)
    @eval $name(::Type{T}, x::Number) where {T} = Core.Intrinsics.$name(T, x)
end
end

module Cases

# Each line here runs too few times to repay compiling it.
Base.Experimental.@compiler_options compile = min infer = false

using Random: Xoshiro
using ..Main: Compiled, Encoder, define!, fact

const I = Core.Intrinsics
const INTEGERS = Any[UInt8, Int16, UInt32, Int64, Int128]
const FLOATS = Any[Float16, Float32, Float64]
const CALLS_PER_CASE = 40

struct Padded; a::UInt8; b::Int128; c::Int16 end
struct Tagged{T}; a::Union{T,Nothing}; b::Bool end
struct Incomplete; a::Int; b::String; Incomplete() = new(1) end
struct Linked; next::Union{Linked,Nothing} end
mutable struct Counter{T}; @atomic n::T; flag::Bool end

function draw(rng::Xoshiro, T::Type)::Any
    T === Bool && return rand(rng, Bool)
    if T <: Integer
        return rand(rng, Any[rand(rng, T), rand(rng, T), rand(rng, -9:70) % T, zero(T), -1 % T, typemin(T), typemax(T)])
    end
    edges = Any[0.0, -0.0, Inf, -Inf, NaN, 2.5, -0.5, floatmax(T), nextfloat(zero(T)), 2.0^63]
    bits = reinterpret(T, rand(rng, Base.uinttype(T)))
    rand(rng, Any[T(rand(rng, edges)), bits, T(randn(rng)), T(100randn(rng))])
end

"Records the result of a call, or the name of the exception that it throws."
function record(e::Encoder, label::String, name::Symbol, f::Any, arguments::Vector{Any})::Nothing
    returned, result = try
        true, f(arguments...)
    catch error
        false, nameof(typeof(error))
    end
    fact(e, label, append!(Any[name, returned, result], arguments))
    nothing
end

function intrinsics(e::Encoder, rng::Xoshiro)::Nothing
    try_all(list, types, count) = for name in list, T in types, _ in 1:CALLS_PER_CASE
        record(e, "intrinsic", name, getglobal(I, name), Any[draw(rng, T) for _ in 1:count])
    end
    try_all([:neg_int, :not_int, :ctpop_int, :ctlz_int, :cttz_int], INTEGERS, 1)
    try_all([:bswap_int], INTEGERS[2:end], 1)
    try_all([:not_int], [Bool], 1)
    try_all([:and_int, :or_int, :xor_int, :eq_int], [Bool], 2)
    signed_and_not(stems) = [Symbol(prefix, sign, stem, :_int) for (prefix, stem) in stems for sign in "su"]
    checked = signed_and_not([(:checked_, stem) for stem in (:add, :sub, :mul, :div, :rem)])
    plain = Symbol.([:add, :sub, :mul, :and, :or, :xor, :flipsign, :shl, :lshr, :ashr, :eq, :ne], :_int)
    try_all([plain; checked; signed_and_not([("", :lt), ("", :le)])], INTEGERS, 2)
    try_all([:neg_float, :abs_float, :ceil_llvm, :floor_llvm, :trunc_llvm, :rint_llvm, :sqrt_llvm], FLOATS, 1)
    try_all([Symbol.([:add, :sub, :mul, :div, :min, :max, :copysign, :eq, :ne, :lt, :le], :_float); :fpiseq], FLOATS, 2)
    try_all([:fma_float, :muladd_float], FLOATS, 3)
    for name in (:sitofp, :uitofp, :fptosi, :fptoui), A in FLOATS, B in INTEGERS, _ in 1:CALLS_PER_CASE
        to, from = endswith(string(name), "fp") ? (A, B) : (B, A)
        record(e, "intrinsic", name, getglobal(Compiled, name), Any[to, draw(rng, from)])
    end
    resizes = [[:bitcast, :sext_int, :zext_int, :trunc_int] => INTEGERS, [:fptrunc, :fpext] => FLOATS]
    for (list, types) in resizes, name in list, to in types, from in types, _ in 1:CALLS_PER_CASE÷2
        record(e, "intrinsic", name, getglobal(I, name), Any[to, draw(rng, from)])
    end
    record(e, "intrinsic", :add_int, I.add_int, Any[1, 0x01])
    record(e, "intrinsic", :neg_int, I.neg_int, Any[:a])
end

function draw_type(rng::Xoshiro, depth::Int)::Any
    leaves = Any[INTEGERS; FLOATS; Bool; Nothing; Missing; String; Any; Real; Vector; Padded; Incomplete; Linked; Union]
    (depth == 0 || rand(rng, 1:4) == 1) && return rand(rng, leaves)
    a, b = draw_type(rng, depth - 1), draw_type(rng, depth - 1)
    simd = NTuple{rand(rng, 1:4),VecElement{Int32}}
    rand(rng, Any[Tuple{a,b}, Union{a,b}, Pair{a,b}, Tagged{a}, Counter{a}, Memory{a}, @NamedTuple{x::a, y::b}, simd])
end

function layouts(e::Encoder, rng::Xoshiro)::Nothing
    for _ in 1:1500
        T = draw_type(rng, 3)
        fact(e, "bits", Any[T, isbitstype(T)])
        isconcretetype(T) && T !== String || continue
        fields = T <: Memory ? Any[] : Any[Base.DataTypeFieldDesc(T)[i] for i in 1:fieldcount(T)]
        numbers = Any[Base.datatype_layoutsize(T), Base.datatype_alignment(T), Base.datatype_haspadding(T)]
        push!(numbers, T <: Memory ? Base.datatype_arrayelem(T) : Base.datatype_npointers(T))
        foreach(field -> push!(numbers, field.offset, field.size, field.isptr), fields)
        fact(e, "layout", pushfirst!(map!(Int, numbers, numbers), T))
    end
end

function builtins(e::Encoder, rng::Xoshiro)::Nothing
    values = Any[1, 2, 0, true, 0x01, 0.0, -0.0, :a, :x, nothing, (1, :a), (), 1 => 2.0, (x = 1, y = :b), Vector, Union{}]
    keys = Any[0, 1, 2, 3, :a, :b, :x, :first, :super, :instance]
    for _ in 1:400
        pick() = rand(rng, Bool) ? rand(rng, values) : draw_type(rng, 2)
        a, b, T, key = pick(), pick(), draw_type(rng, 2), rand(rng, keys)
        calls = Any[
            (:(===), a, b), (:(===), a, a), (:<:, a, T), (:isa, a, T), (:typeassert, a, T), (:typeof, a), (:tuple, a, b),
            (:nfields, a), (:sizeof, a), (:ifelse, a, b, T), (:getfield, a, key), (:isdefined, a, key),
            (:fieldtype, T, key), (:apply_type, Pair, a, b), (:apply_type, Union, T, a),
        ]
        T isa Union && push!(calls, (:getfield, T, :a), (:getfield, T, :b))
        for call in calls
            record(e, "builtin", call[1], getglobal(Core, call[1]), Any[call[i] for i in 2:nfields(call)])
        end
    end
end

function main(seed::Int)::Nothing
    buffer = IOBuffer()
    e, rng = Encoder(buffer), Xoshiro(seed)
    foreach(section -> section(e, rng), (intrinsics, layouts, builtins))
    define!(e; with_fields = true)
    write(stdout, take!(buffer))
    nothing
end

end

Cases.main(parse(Int, ARGS[1]))
