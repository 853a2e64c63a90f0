# The types and objects that the builtins are called on. Every call gets the same objects, in one of two states, so that
# results can be compared with `===`. A state is a copy of the objects' bytes, because nothing else can make a field
# undefined again.

struct Point; a::Int; b::Union{Int,Nothing}; end
struct Lazy; a::Any; b::Any; Lazy() = new(1); end
struct Empty end
mutable struct Free; a::Int; b::Any; end
mutable struct Fixed; const a::Int; b::Union{Int,Nothing}; end
mutable struct Shared; @atomic a::Int; @atomic b::Any; end
mutable struct Unset; a::Symbol; @atomic b::Any; Unset() = new(); end
mutable struct Cell{T}; a::T; Cell{T}() where {T} = new{T}(); end
struct Bounded{T<:Real}; a::T; end

# Some parameters make the type of a field, or the supertype, impossible.
struct Packet{N}; a::NTuple{N,UInt8}; end
struct Ratio{T}; a::Bounded{T}; end
abstract type Measure{T<:Real} end
struct Length{T} <: Measure{T} end
struct Nested{T}; a::Union{Nothing,Tuple{T}}; b::Vector{Length{T}}; end

primitive type Bits24 24 end

module Globals
const constant = 1
global typed::Int = 1
global untyped = 1
global declared::Int
global bare
import Base: pi
end

const POINT, FREE, FIXED, SHARED, UNSET = Point(1, nothing), Free(1, :b), Fixed(1, nothing), Shared(1, :b), Unset()
const INT_CELL, EMPTY_CELL = Cell{Int}(), Cell{Union{}}()
const INTS, ANYS, UNIONS = Memory{Int}([1, 2]), Memory{Any}(undef, 2), Memory{Union{Int,Nothing}}([1, nothing])
const ATOMICS, IMPOSSIBLE = AtomicMemory{Int}(undef, 2), Memory{Union{}}(undef, 1)
const POINTED, BOXES = Memory{Int}([1, 2]), Memory{Any}([1, 2])

const VARIABLE = TypeVar(:T)

"The address and size of everything that a builtin could change."
const REGIONS = let objects = (FREE, FIXED, SHARED, UNSET, INT_CELL)
    value_offset = fieldoffset(Core.Binding, Base.fieldindex(Core.Binding, :value))
    binding(name) = pointer_from_objref(convert(Core.Binding, GlobalRef(Globals, name)))
    Tuple{Ptr{UInt8},Int}[
        [(pointer_from_objref(object), sizeof(object)) for object in objects];
        [(memory.ptr, Core.sizeof(memory)) for memory in (INTS, ANYS, UNIONS, ATOMICS, POINTED, BOXES)];
        [(binding(name) + value_offset, sizeof(Ptr{Cvoid})) for name in (:typed, :untyped, :declared, :bare)]
    ]
end

function current_state()
    state = UInt8[]
    for (address, size) in REGIONS, offset in 1:size
        push!(state, unsafe_load(address, offset))
    end
    return state
end

"The states refer only to symbols, small integers and `nothing`, which the collector never frees."
function restore!(state::Vector{UInt8})
    at = 1
    for (address, size) in REGIONS
        GC.@preserve state unsafe_copyto!(address, pointer(state, at), size)
        at += size
    end
end

set_atomics!(value::Int) =
    foreach(index -> Core.memoryrefset!(memoryref(ATOMICS, index), value, :monotonic, true), 1:length(ATOMICS))

"The second state differs from the first in everything that can change."
const STATES = let
    INT_CELL.a = 1
    set_atomics!(1)
    before = current_state()
    FREE.a, FREE.b, FIXED.b, UNSET.a, INT_CELL.a = 3, 3, 3, :c, 3
    @atomic SHARED.a = 3
    @atomic SHARED.b = 3
    @atomic UNSET.b = 3
    set_atomics!(3)
    foreach(memory -> fill!(memory, 3), (INTS, ANYS, UNIONS, POINTED, BOXES))
    Globals.typed, Globals.untyped, Globals.declared, Globals.bare = 3, :c, 3, 3
    (before, current_state())
end
