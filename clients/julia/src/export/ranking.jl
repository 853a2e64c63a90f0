# Lists the pairs of overlapping methods where Julia finds one more specific though it is no subtype of the other.
# `Method.interferences` cannot serve: Julia leaves out of it some pairs that its own search has no need of.

"How many leading elements of a signature are compared by name before two signatures are intersected."
const OUTLINED = 4

"A method, and for each leading element a number that all its values share, or 0 if they share none."
struct Outline
    method::Method
    marks::NTuple{OUTLINED,UInt}
    # For each of those elements, its identity if it is one concrete type, or else 0.
    leaves::NTuple{OUTLINED,UInt}
    is_subject::Bool
end

function upper_bound(@nospecialize(type))
    while true
        type isa TypeVar ? (type = type.ub) : type isa UnionAll ? (type = type.body) : return type
    end
end

const TYPE_NAME = Type.body.name

"`Type{X}` is marked by the name of `X` only if it cannot be `Type{Union{}}`, which lies in every `Type{<:X}`."
function element_mark(@nospecialize(element))
    element = upper_bound(element)
    element isa DataType || return UInt(0)
    if element.name === TYPE_NAME
        inner = Base.unwrap_unionall(element.parameters[1])
        return inner isa DataType && inner.name !== Tuple.name ? objectid(inner.name) + 1 : UInt(0)
    end
    return isabstracttype(element) || CC.iskindtype(element) ? UInt(0) : objectid(element.name)
end

function elements(@nospecialize(signature))
    tuple = Base.unwrap_unionall(signature)
    return tuple isa DataType ? tuple.parameters : Core.svec()
end

"Equal concrete types are one object, and any two others share no value. `Type{X}` is marked as `X` is."
function leaf_mark(@nospecialize(element))
    is_type = Base.isType(element)
    leaf = is_type ? element.parameters[1] : element
    return isconcretetype(leaf) && !CC.iskindtype(leaf) ? UInt(pointer_from_objref(leaf::DataType)) + is_type : UInt(0)
end

function outline(method::Method, is_subject::Bool)
    types = elements(method.sig)
    marks = ntuple(at -> at <= length(types) ? element_mark(types[at]) : UInt(0), Val(OUTLINED))
    leaves = ntuple(at -> at <= length(types) ? leaf_mark(types[at]) : UInt(0), Val(OUTLINED))
    return Outline(method, marks, leaves, is_subject)
end

"The type name of the method's function, or `nothing` if it may belong to several. All constructors share one."
function function_of(method::Method)
    types = elements(method.sig)
    callee = isempty(types) ? nothing : upper_bound(types[1])
    callee isa DataType || return nothing
    return callee.name === TYPE_NAME || element_mark(callee) != 0 ? callee.name : nothing
end

may_overlap(a::Outline, b::Outline) =
    all(map((x, y) -> (x == y) | (x == 0) | (y == 0), (a.marks..., a.leaves...), (b.marks..., b.leaves...)))

"The winner and the loser, if only a tie-break of Julia's ranks the two."
function tie_break(a::Method, b::Method)
    table_of(a) === table_of(b) && typeintersect(a.sig, b.sig) !== Union{} || return nothing
    (a.sig <: b.sig || b.sig <: a.sig) && return nothing
    return Base.morespecific(a.sig, b.sig) ? (a => b) : Base.morespecific(b.sig, a.sig) ? (b => a) : nothing
end

"Adds how `methods` rank, for the pairs where `wanted(a, b)` and `is_subject` holds of at least one."
function add_outranks!(wanted::F, writer::ModuleWriter, methods::Vector{Method}, is_subject::S) where {F,S}
    subjects = Bool[is_subject(method) for method in methods]
    functions = IdDict{Union{TypeName,Nothing},Vector{Outline}}(nothing => Outline[])
    owners = Union{TypeName,Nothing}[function_of(method) for method in methods]
    meets_all = any(at -> subjects[at] && owners[at] === nothing, eachindex(methods))
    for at in eachindex(methods)
        (meets_all || subjects[at]) && get!(Vector{Outline}, functions, owners[at])
    end
    for at in eachindex(methods)
        group = get(functions, owners[at], nothing)
        group === nothing || push!(group, outline(methods[at], subjects[at]))
    end
    scratch, found = Encoder(MODULE.terms), Dict{UInt64,Pair{Method,Method}}()
    function rank(a::Outline, b::Outline)
        may_overlap(a, b) && wanted(a.method, b.method) || return
        pair = tie_break(a.method, b.method)
        pair === nothing && return
        found[scramble(method_order(scratch, pair.first)) ⊻ method_order(scratch, pair.second)] = pair
        return
    end
    for (owner, group) in functions, (at, a) in pairs(group)
        for b in (owner === nothing ? Outline[] : functions[nothing])
            (a.is_subject || b.is_subject) && rank(a, b)
        end
        a.is_subject || continue
        for (other_at, b) in pairs(group)
            (other_at < at || !b.is_subject) && rank(a, b)
        end
    end
    terms = UInt32[]
    for order in sort!(collect(keys(found)))
        winner, loser = found[order]
        push!(terms, method!(writer.encoder, winner), method!(writer.encoder, loser))
    end
    put_packed!(writer.definitions, MODULE.outranks, terms)
end
