# Turns the terms of a reply into Julia's own values. A term is built only when it is asked for, and what was built is
# kept under its fingerprint for later replies. Callers hold the session's lock.

const TermCache = Dict{UInt64,Any}

"The system image's methods and what their signatures name. It is filled when the package is precompiled."
const SYSTEM_TERMS = TermCache()

const KNOWN_TERMS = TermCache()

const MAX_KNOWN_TERMS = 1 << 20

"Keeps what an encoder has seen, so that a reply that names it needs no lookup."
function remember_terms!(cache::TermCache, encoder::Encoder)
    for (value, term) in encoder.known
        value isa MethodTable || value isa Method && value.is_for_opaque_closure ||
            (cache[fingerprint(encoder, term)] = value)
    end
end

struct Term
    fingerprint::UInt64
    kind::UInt8
    # Whether it holds an OBJECT, and so has a value only in one world.
    volatile::Bool
    # How many enclosing `where`s it needs.
    reach::UInt32
    number::UInt32
    # Where its terms are in `Decoder.children`, and its data in `Decoder.bytes`.
    children::UnitRange{Int32}
    data::UnitRange{Int32}
end

struct Decoder
    session::Session
    snapshot::Snapshot
    bytes::Bytes
    terms::Vector{Term}
    children::Vector{UInt32}
    values::Vector{Any}
    # The variables of the enclosing `where`s, innermost last.
    scope::Vector{TypeVar}
end

"Reads the terms that `message` has in `field`."
function Decoder(session::Session, snapshot::Snapshot, message::Span, field::Int)
    count = 0
    for entry in message
        count += entry.id == field
    end
    terms, children = Vector{Term}(undef, count), UInt32[]
    sizehint!(children, 3count)
    index = 0
    for entry in message
        entry.id == field || continue
        terms[index+1] = read_term!(children, terms, index, entry.content)
        index += 1
    end
    length(KNOWN_TERMS) < MAX_KNOWN_TERMS || empty!(KNOWN_TERMS)
    return Decoder(session, snapshot, message.bytes, terms, children, Vector{Any}(undef, count), TypeVar[])
end

@inline function read_term!(children::Vector{UInt32}, terms::Vector{Term}, index::Int, message::Span)
    kind, number, start, stop, base = 0, UInt32(0), 1, 1, length(children)
    volatile, reach, last_reach = false, UInt32(0), UInt32(0)
    for field in message
        if field.id == TERM.kind
            kind = field.number % Int
        elseif field.id == TERM.terms
            at = field.content.start
            while at < field.content.stop
                child, at = varint_at(field.content, at)
                child < index || bad_reply("has a term that refers to a later one")
                push!(children, child % UInt32)
                term = @inbounds terms[child+1]
                volatile, reach, last_reach = volatile | term.volatile, max(reach, last_reach), term.reach
            end
        elseif field.id == TERM.data
            start, stop = field.content.start, field.content.stop
        elseif field.id == TERM.number
            number = field.number % UInt32
        end
    end
    # The last of a WHERE's terms is its body.
    reach = kind == KIND.BOUND ? number + 0x1 : max(reach, last_reach - (kind == KIND.WHERE && last_reach > 0))
    # The exporter sends no identity with a name, and no high bytes that are zero.
    kind == KIND.NAME && (stop = start)
    while kind == KIND.BITS && stop > start && message.bytes[stop-1] == 0
        stop -= 1
    end
    own = base+1:length(children)
    inner = (@inbounds(terms[children[at]+1]).fingerprint for at in own)
    key = GC.@preserve message fingerprint(kind, inner, pointer(message.bytes, start), stop - start, number)
    return Term(key, kind % UInt8, volatile | (kind == KIND.OBJECT), reach, number, own, start:stop-1)
end

term_at(decoder::Decoder, index::Integer) =
    index < length(decoder.terms) ? @inbounds(decoder.terms[index+1]) : bad_reply("refers to a term that it lacks")

child(decoder::Decoder, term::Term, position::Int) = decoder.children[term.children[position]]

child_value(decoder::Decoder, term::Term, position::Int) = value(decoder, child(decoder, term, position))

data(decoder::Decoder, term::Term) = text(Span(decoder.bytes, first(term.data), first(term.data) + length(term.data)))

@inline function value(decoder::Decoder, index::UInt32)
    isassigned(decoder.values, index + 1) && return @inbounds decoder.values[index+1]
    return find_value(decoder, index)
end

struct Absent end

function find_value(decoder::Decoder, index::UInt32)
    term = term_at(decoder, index)
    # An `Expr` can be changed by whoever gets it, so each use has its own.
    (term.reach > 0 || term.kind == KIND.SYNTAX) && return build(decoder, term)
    cache = term.volatile ? decoder.snapshot.objects : KNOWN_TERMS
    found = get(cache, term.fingerprint, Absent())
    found isa Absent && (found = get(SYSTEM_TERMS, term.fingerprint, Absent()))
    if found isa Absent || is_stale(found, decoder.snapshot.counter)
        found = cache[term.fingerprint] = build(decoder, term)
    end
    return decoder.values[index+1] = found
end

"Whether another method may have this one's signature at the counter."
function is_stale(@nospecialize(found), counter::UInt)
    method = found isa MethodInstance ? found.def : found
    return method isa Method && !(is_latest(method) && method.primary_world <= counter)
end

function build(decoder::Decoder, term::Term)
    kind = term.kind
    kind == KIND.DATA && return build_data(child_value(decoder, term, 1)::TypeName, child_values(decoder, term, 2))
    kind == KIND.SYMBOL && return Symbol(data(decoder, term))
    kind == KIND.STRING && return data(decoder, term)
    kind == KIND.BOTTOM && return Union{}
    kind == KIND.UNDEFINED && return Absent()
    kind == KIND.UNION && return apply_type(Union, child_values(decoder, term, 1))
    kind == KIND.WHERE && return build_where(decoder, term)
    kind == KIND.BOUND && return decoder.scope[end-term.number]
    kind == KIND.VARARG && return child_value(decoder, term, 1) isa Absent ? Vararg : build_vararg(decoder, term)
    kind == KIND.BITS && return new_bits(child_value(decoder, term, 1)::DataType, data(decoder, term))
    kind == KIND.STRUCT && return new_struct(child_value(decoder, term, 1)::DataType, child_values(decoder, term, 2))
    kind == KIND.INTRINSIC && return getglobal(Core.Intrinsics, Symbol(data(decoder, term)))
    kind == KIND.NAMESPACE && return as_module(namespace(decoder, term))
    kind == KIND.NAME && return named(decoder, term)
    kind == KIND.OBJECT && return find_object(decoder, term)
    kind == KIND.GLOBAL && return build_global(decoder, term)
    kind == KIND.METHOD && return find_method(decoder, term)
    kind == KIND.INSTANCE && return specialize(child_value(decoder, term, 1)::Method, child_value(decoder, term, 2))
    kind == KIND.SYNTAX && return build_syntax(decoder, term)
    bad_reply("has a term of the unknown kind $kind")
end

function child_values(decoder::Decoder, term::Term, from::Int)
    values = Vector{Any}(undef, length(term.children) - from + 1)
    for position in eachindex(values)
        values[position] = child_value(decoder, term, position + from - 1)
    end
    return values
end

apply_type(@nospecialize(constructor), parameters::Vector{Any}) =
    @ccall jl_apply_type(constructor::Any, parameters::Ptr{Any}, length(parameters)::Csize_t)::Any

function build_data(name::TypeName, parameters::Vector{Any})
    isempty(parameters) && name !== Tuple.name && return name.wrapper
    try
        return apply_type(name.wrapper, parameters)
    catch err
        err isa Union{TypeError,ErrorException} || rethrow()
        bad_reply("has a `$(name.name)` that is no valid type ($(invokelatest(sprint, showerror, err)::String))")
    end
end

function build_global(decoder::Decoder, term::Term)
    home = child_value(decoder, term, 1)::Module
    return GlobalRef(home, original_name(home, child_value(decoder, term, 2)::Symbol))
end

build_vararg(decoder::Decoder, term::Term) = Core.apply_type(Vararg, child_values(decoder, term, 1)...)

function build_where(decoder::Decoder, term::Term)
    name = child_value(decoder, term, 1)::Symbol
    variable = Core._typevar(name, child_value(decoder, term, 2), child_value(decoder, term, 3))
    push!(decoder.scope, variable)
    body = child_value(decoder, term, 4)
    pop!(decoder.scope)
    type, named = UnionAll(variable, body), Base.unwrap_unionall(body)
    # A type's own wrapper also has the variables that its fields mention.
    return named isa DataType && named.name.wrapper === type ? named.name.wrapper : type
end

function new_bits(@nospecialize(type::DataType), low_bytes::String)
    bytes = zeros(UInt8, max(Core.sizeof(type), sizeof(low_bytes)))
    copyto!(bytes, 1, codeunits(low_bytes), 1, sizeof(low_bytes))
    return @ccall jl_new_bits(type::Any, bytes::Ptr{UInt8})::Any
end

function new_struct(@nospecialize(type::DataType), fields::Vector{Any})
    type === SimpleVector && return Core.svec(fields...)
    assigned = something(findfirst(index -> fields[index] isa Absent, 1:length(fields)), length(fields) + 1) - 1
    return @ccall jl_new_structv(type::Any, fields::Ptr{Any}, assigned::UInt32)::Any
end

function build_syntax(decoder::Decoder, term::Term)
    expression = Expr(child_value(decoder, term, 1)::Symbol)
    for position in 2:length(term.children)
        push!(expression.args, literal(decoder, child(decoder, term, position)))
    end
    return expression
end

"The term as code: quoted, unless it is syntax or stands for itself."
@inline function literal(decoder::Decoder, index::UInt32)
    constant = value(decoder, index)
    constant isa Union{Function,Type,Number,Nothing,String,Tuple,Char,SimpleVector,MethodInstance} && return constant
    is_code = term_at(decoder, index).kind in (KIND.SYNTAX, KIND.GLOBAL, KIND.BOUND, KIND.METHOD)
    return is_code ? constant : QuoteNode(constant)
end

as_module(owner::Union{Module,Qualifier}) = owner isa Module ? owner : something(owner.owner, Main)

function namespace(decoder::Decoder, term::Term)::Union{Module,Qualifier}
    name = child_value(decoder, term, 1)::Symbol
    parent = length(term.children) == 1 ? nothing : owner(decoder, child(decoder, term, 2))
    return is_qualifier(name) ? Qualifier(parent::Owner, name) : resolve(decoder, parent, name)::Module
end

function owner(decoder::Decoder, index::UInt32)::Union{Module,Qualifier}
    term = term_at(decoder, index)
    name = child_value(decoder, term, 1)::Symbol
    return is_qualifier(name) ? namespace(decoder, term) : value(decoder, index)::Module
end

"The type name or method table that a NAME or GLOBAL term names."
function named(decoder::Decoder, term::Term)
    home = owner(decoder, child(decoder, term, 1))
    return resolve(decoder, home, original_name(as_module(home), child_value(decoder, term, 2)::Symbol))
end

function resolve(decoder::Decoder, owner::Union{Owner,Qualifier}, name::Symbol)
    found = find_named(owner, name)
    found === nothing || return found
    # An image's unbound objects got their names in the process that exported it. Exporting again gives the same ones.
    for top in decoder.session.images.tops
        owner isa Qualifier && startswith(String(owner.label), "#unbound $(nameof(top)) ") || continue
        export_image(decoder.session.images, top)
    end
    found = find_named(owner, name)
    return found === nothing ? bad_reply("names `$name`, which this process does not have") : found
end

function find_method(decoder::Decoder, term::Term)
    # The body of an opaque closure is its own table.
    term.volatile && term_at(decoder, child(decoder, term, length(term.children))).kind == KIND.OBJECT &&
        return child_value(decoder, term, 2)
    table = length(term.children) == 1 ? Core.methodtable : named(decoder, term_at(decoder, child(decoder, term, 2)))
    signature = child_value(decoder, term, 1)
    method = method_at(table::MethodTable, signature, decoder.snapshot.counter)
    method === nothing && bad_reply("names a method that this process does not have: $(shown(signature))")
    return method
end

function find_object(decoder::Decoder, term::Term)
    place, counter = term_at(decoder, child(decoder, term, 2)), decoder.snapshot.counter
    found = child_value(decoder, place, 2)
    found isa String && return new_bits(child_value(decoder, term, 1)::DataType, found)
    found = found isa GlobalRef ? (partition_at(find_binding(found.mod, found.name), counter)::Partition).restriction :
        found isa Method ? lowered_code(found) : generated_body(decoder.snapshot, found::MethodInstance).source
    for position in 3:length(place.children)
        found = part(found, child_value(decoder, place, position)::Int)
    end
    return found
end
