# Usage: julia oracle.jl SEED PAIRS. Prints pairs of types with Julia's answers about them.

using Random: Xoshiro

# Types are this program's data, so compiling a method for each would never end.
@nospecialize

include("encode.jl")
include("draw.jl")

"One pair in this many is also intersected and joined."
const THOROUGH = 4

function draw_pair(rng::Xoshiro, weighted::Vector{Family}, arguments::Vector{Any})::Tuple{Symbol,Any,Any}
    family, form = rand(rng, weighted), rand(rng, 0:9)
    method, call = rand(rng, family.methods), rand(rng, family.calls)
    if rand(rng, Bool) && form <= 3
        method = first_above(family.methods, call)
    end
    form <= 1 && return (:call, call, method)
    form <= 3 && return (:call, blur(rng, call, PLAIN), method)
    form == 4 && return (:methods, rand(rng, family.methods), method)
    form == 5 && return (:narrowing, rand(rng, arguments), rand(rng, arguments))
    form == 6 && return (:generated, generate(rng, 2), generate(rng, 2))
    ty = form == 7 ? call : rand(rng, Bool) ? generate(rng, 3) : @attempt(Int, generate_tuple(rng, 3, []))
    rand(rng) < 0.2 ? (:generated, generalise(rng, ty), generalise(rng, ty)) : (:generated, ty, generalise(rng, ty))
end

"The static parameters of a call. One that is not defined is given as `Vararg`, which is never a value of one."
function static_parameters(call::Any, signature::Any)::Vector{Any}
    values = ccall(:jl_type_intersection_with_env, Any, (Any, Any), call, signature)[2]
    Any[value isa TypeVar ? Vararg : value for value in values]
end

is_signature(ty::Any)::Bool = ty isa UnionAll && Base.unwrap_unionall(ty) isa DataType && ty <: Tuple

"Whether Julia's proof of `a <: b` gives a variable of `b` a value outside its bounds."
function breaks_bound(a::Any, b::Any)::Bool
    for value in static_parameters(a, b)
        b isa UnionAll || break
        value isa Type && !Base.has_free_typevars(b.var.ub) && !(value <: b.var.ub) && return true
        b = b.body
    end
    false
end

"""
Whether Julia says that `a <: b`, and yet breaks a bound to prove it or puts some type below `a` but not below `b`. The
first happens when a variable leaves its `where` through a union, and the second when one variable is the count of
`Vararg`s that follow different numbers of elements. Such a pair has no answer to agree with.
"""
function contradicts_itself(rng::Xoshiro, a::Any, b::Any, leaves::Vector{Any})::Bool
    !Base.isdispatchtuple(a) && a <: b || return false
    breaks_bound(a, b) && return true
    for _ in 1:12
        witness = specimen(rng, a, leaves)
        witness <: a && return !(witness <: b)
    end
    false
end

"The mean time of one query, for the benchmark to print. `pairs` lists each left side before its right side."
function nanoseconds(pairs::Vector{Any}, intersect::Bool)::Int
    total = UInt64(0)
    for first in 1:200:length(pairs)
        best = typemax(UInt64)
        for _ in 1:3
            start = time_ns()
            for at in first:2:min(first + 198, length(pairs))
                a, b = pairs[at], pairs[at+1]
                intersect ? ccall(:jl_type_intersection, Any, (Any, Any), a, b) : ccall(:jl_subtype, Cint, (Any, Any), a, b)
            end
            best = min(best, time_ns() - start)
        end
        total += best
    end
    2total ÷ length(pairs)
end

function main(seed::Int, count::Int)::Nothing
    found = families()
    weighted = Family[family for family in found for _ in 1:min(length(family.methods), 40)]
    arguments = Any[]
    for family in found, signature in family.methods, element in Base.unwrap_unionall(signature).parameters[2:end]
        push!(arguments, Base.rewrap_unionall(Base.unwrapva(element), signature))
    end
    leaves = Any[Int, Float64, Bool, UInt8, String, Nothing, Type{Int}, Type{Float64}, Type{Vector}, Vector{Int}, Vector{Any},
        Matrix{Float64}, UnitRange{Int}, Dict{Int,Int}, Tuple{Int,Int}, typeof(sin), Char, Symbol, IOBuffer, Set{Int}]
    rng, buffer = Xoshiro(seed), IOBuffer()
    e = Encoder(buffer)
    written, drawn, applications = 0, Dict{Symbol,Vector{Any}}(), Any[]
    while written < count
        source, a, b = draw_pair(rng, weighted, arguments)
        a isa Type && b isa Type || continue
        if source === :generated && contradicts_itself(rng, a, b, leaves)
            fact(e, "contradiction", Any[a, b])
            continue
        end
        fact(e, "subtype", Any[a, b, a <: b, source]) || continue
        source === :generated || push!(get!(Vector{Any}, drawn, source), a, b)
        written += 1
        if Base.isdispatchtuple(a) && is_signature(b) && a <: b
            fact(e, "parameters", Any[a, b, static_parameters(a, b)...])
        end
        written % THOROUGH == 0 || continue
        common = @attempt nothing typeintersect(a, b)
        common === nothing && continue
        fact(e, "intersect", Any[a, b, common, source])
        source === :generated || fact(e, "join", Any[a, b, typejoin(a, b)])
        for ty in Any[a, b, common]
            witness = specimen(rng, ty, leaves)
            witness <: a && witness <: b || continue
            parameters = Base.isdispatchtuple(witness) && is_signature(b) ? static_parameters(witness, b) : Any[]
            fact(e, "witness", Any[a, b, witness, parameters...])
        end
        b isa UnionAll && push!(applications, b, a isa DataType ? a : Vector)
    end
    for (source, pairs) in drawn
        fact(e, "nanoseconds", Any[source, nanoseconds(pairs, false), nanoseconds(pairs, true)])
    end
    # These come last, since a refusal can damage Julia's caches. No parameter is a union: Julia lets one through as
    # the count of a `Vararg`, and Inferry does not.
    for at in 1:2:length(applications)
        head = applications[at]
        parameter = rand(rng, Any[applications[at+1], Union{}, 2, -1, :name, (:x, :y), Tuple{Int,Int}, rand(rng, PLAIN)])
        fact(e, "apply", Any[head, parameter, @attempt(false, head{parameter})])
    end
    define!(e)
    write(stdout, take!(buffer))
    nothing
end

main(parse(Int, ARGS[1]), parse(Int, ARGS[2]))
