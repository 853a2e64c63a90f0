"""
What every random program may use. These are compiled once, so that a program costs only its own functions.
"""
module Library

export Cell, Failure, Holder, Shared, LOG, as_int, note, opaque

mutable struct Cell
    value::Int
    other::Any
end

"An immutable struct that refers to a mutable one."
struct Holder
    count::Int
    cell::Cell
end

mutable struct Shared
    @atomic value::Int
end

struct Failure <: Exception
    code::Int
end

"The side effects of a run, in order."
const LOG = Any[]

@noinline note(@nospecialize(x)) = (push!(LOG, x); nothing)

"Hides a value from the optimiser, but not its type."
@noinline opaque(x) = (push!(LOG, :opaque); x)

as_int(x::Int) = x
as_int(x::Union{Float64,Bool}) = x > 0 ? 2 : -2
as_int(@nospecialize(x)) = x === nothing ? 0 : x isa Cell ? x.value : 5

end
