# Turns a call into signatures that tell the compiler more or less about each argument.
#
# A probe is a method that gets one callable for the builtin and one for each argument, calls them, and calls the
# builtin on the results. A callable is a function that returns a constant, or an `Unknown{T}`, of whose value only the
# type `T` is known. So a few hundred methods serve all the calls, and Julia compiles none of them.

struct Unknown{T}
    value::T
end

(unknown::Unknown)() = getfield(unknown, :value)

unknown(type, value) = @ccall jl_new_struct(Unknown{type}::Any; value::Any)::Any

const CONSTANTS = IdDict{Any,Any}()

function constant(value)
    known = get(CONSTANTS, value, nothing)
    known === nothing || return known
    return CONSTANTS[value] = @eval $(Symbol(:constant_, length(CONSTANTS)))() = $(QuoteNode(value))
end

function probe end
function splatting_probe end
function instruction_probe end

for count in 0:8
    names = [Symbol(:argument_, position) for position in 1:count]
    values = [:($name()) for name in names]
    @eval probe(callee, $(names...)) = callee()($(values...))
    @eval splatting_probe(callee, $(names...), rest) = callee()($(values...), rest()...)
    count >= 1 && @eval instruction_probe(::Instruction{:new}, $(names...)) = $(Expr(:new, values...))
    count == 2 && @eval instruction_probe(::Instruction{:splatnew}, $(names...)) = $(Expr(:splatnew, values...))
end

"Uses the arguments of a test in both branches, so that what is learnt about them is checked too."
function branching_probe(callee, first, second)
    a, b = first(), second()
    if callee()(a, b)
        Core.donotdelete((a, b))
        return true
    end
    Core.donotdelete((a, b))
    return false
end

"Types that are wider than the value's own. The unions are with the types of the values beside it in its list."
function wider_types(value, neighbours::Vector{Any})
    own = typeof(value)
    # Like Julia's compiler, Inferry assumes that a type which it builds from an unknown value has no free variables.
    Base.has_free_typevars(value) && return Any[]
    types = Any[Any]
    for other in neighbours
        Base.has_free_typevars(other) && continue
        union = Union{Core.Typeof(value),Core.Typeof(other)}
        # Julia crashes on reading `Union{}` from a field that stores a union inline.
        value === Union{} && Base.allocatedinline(union) || push!(types, union)
    end
    if value isa Type
        push!(types, Type{value}, Type{<:value}, Type)
        value === Union{} && push!(types, Type{<:Int}, Type{<:Memory{Int}}, Type{<:Point})
    elseif !isempty(own.parameters)
        push!(types, own.name.wrapper)
        value isa Tuple && push!(types, Tuple{Vararg{Union{own.parameters...}}})
        value isa Union{NamedTuple,GenericMemoryRef} && push!(types, own.name.wrapper{own.parameters[1]})
        value isa Cell && push!(types, Cell{<:Int})
        value isa MemoryRef && push!(types, MemoryRef{<:Int})
    elseif value isa Number
        push!(types, supertype(own))
    end
    return filter!(type -> type !== own && value isa type, types)
end

"The ways to pass one argument to a probe."
struct Forms
    value::Any
    constant::Any
    concrete::Any
    wider::Vector{Any}
end

function Forms(list::Vector{Any}, index::Int)
    value, neighbours = list[index], list[max(index - 1, 1):min(index + 1, end)]
    wider = Any[unknown(type, value) for type in wider_types(value, neighbours)]
    return Forms(value, constant(value), unknown(typeof(value), value), wider)
end

"Calls of probes, each as the function and its arguments, that all make one call of `callee`."
function probe_calls(callee, arguments::Vector{Forms})
    head = callee isa Instruction ? Any[instruction_probe, callee] : Any[probe, constant(callee)]
    constants, concretes = (append!(copy(head), Any[getfield(forms, form) for forms in arguments]) for form in (2, 3))
    calls = [constants, concretes]
    vary!(call, position, form) = push!(calls, setindex!(copy(call), form, length(head) + position))
    for (position, forms) in enumerate(arguments)
        vary!(constants, position, forms.concrete)
        vary!(concretes, position, forms.constant)
        foreach(form -> vary!(constants, position, form), forms.wider)
    end
    push!(calls, append!(copy(head), Any[get(forms.wider, 2, forms.concrete) for forms in arguments]))
    if length(arguments) == 2 && callee in (isa, ===, isdefined)
        append!(calls, [setindex!(copy(call), branching_probe, 1) for call in calls[2:end]])
    end
    if !isempty(arguments) && !(callee isa Instruction)
        last = arguments[end].value
        vary!(concretes, length(arguments), unknown(Tuple{Vararg{typeof(last)}}, Core.tuple(last)))
        calls[end][1] = splatting_probe
    end
    return calls
end
