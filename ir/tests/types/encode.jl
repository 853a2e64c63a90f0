# Writes types as the lines that `oracle.rs` reads. Each `name` or `term` line takes the next number of its sort,
# and refers only to earlier ones. A `define` line completes a name.

struct Encoder
    io::IO
    names::IdDict{Core.TypeName,Int}
    lines::Dict{String,Int}
    closed::IdDict{Any,Int}
    undefined::Vector{Core.TypeName}
end

Encoder(io::IO) = Encoder(io, IdDict(), Dict(), IdDict(), [])

"A value that the format has no spelling for."
struct Unwritable <: Exception end

term!(e::Encoder, line::String)::Int = get!(() -> (println(e.io, "term ", line); length(e.lines)), e.lines, line)
term!(e::Encoder, head::String, parts::Vector{Int})::Int = term!(e, string(head, ' ', join(parts, ' ')))

function name!(e::Encoder, name::Core.TypeName)::Int
    get!(e.names, name) do
        body = Base.unwrap_unionall(name.wrapper)
        kind = isabstracttype(body) ? "abstract" : ismutabletype(body) ? "mutable" : "struct"
        isprimitivetype(body) && (kind = string(8sizeof(body)))
        arity = name === Tuple.name ? 0 : length(body.parameters)
        println(e.io, "name ", kind, ' ', arity, ' ', nameof(name.module), ' ', escape_string(string(name.name)))
        push!(e.undefined, name)
        length(e.names)
    end
end

encode_all(e::Encoder, values::Vector{Any}, scope::Vector{TypeVar})::Vector{Int} = Int[encode(e, v, scope) for v in values]

function encode(e::Encoder, x::Any, scope::Vector{TypeVar} = TypeVar[])::Int
    if x isa TypeVar
        at = findlast(v -> v === x, scope)
        at === nothing && throw(Unwritable())
        return term!(e, "bound", [length(scope) - at])
    end
    Base.has_free_typevars(x) && return spell(e, x, scope)
    known = get(e.closed, x, -1)
    known >= 0 ? known : (e.closed[x] = spell(e, x, TypeVar[]))
end

function spell(e::Encoder, x::Any, scope::Vector{TypeVar})::Int
    if x isa DataType
        term!(e, "data", [name!(e, x.name); encode_all(e, Any[x.parameters...], scope)])
    elseif x isa UnionAll
        variable = encode_all(e, Any[x.var.name, x.var.lb, x.var.ub], scope)
        term!(e, "where", [variable; encode(e, x.body, TypeVar[scope; x.var])])
    elseif x isa Type
        term!(e, "union", encode_all(e, x === Union{} ? [] : Base.uniontypes(x), scope))
    elseif x isa Core.TypeofVararg
        parts = Any[isdefined(x, :T) ? x.T : Any]
        isdefined(x, :N) && push!(parts, x.N)
        term!(e, "vararg", encode_all(e, parts, scope))
    elseif x isa Symbol
        term!(e, "symbol " * escape_string(string(x)))
    elseif x isa Module
        term!(e, "module", [encode(e, nameof(x))])
    elseif isprimitivetype(typeof(x)) && sizeof(x) <= 16
        bits = foldr((byte, rest) -> rest << 8 | byte, reinterpret(UInt8, [x]); init = UInt128(0))
        term!(e, "bits $(encode(e, typeof(x))) $bits")
    elseif !ismutable(x) && !isprimitivetype(typeof(x))
        term!(e, "struct", encode_all(e, pushfirst!(Any[getfield(x, i) for i in 1:nfields(x)], typeof(x)), scope))
    else
        throw(Unwritable())
    end
end

"How many fields are always assigned, whether the layout needs itself, and each field's name, type and atomicity."
function field_parts(body::DataType)::Vector{Any}
    name = body.name
    parts = Any[length(name.names) - name.n_uninitialized, name.flags & 0x7 == 0]
    for (at, field) in enumerate(name.names)
        push!(parts, field, Base.datatype_fieldtypes(body)[at], Base.isfieldatomic(body, at))
    end
    parts
end

"Defines the names met so far. Their fields follow a `|`, if they are wanted."
function define!(e::Encoder; with_fields::Bool = false)::Nothing
    while !isempty(e.undefined)
        name = pop!(e.undefined)
        body, scope, parts = name.wrapper, TypeVar[], Int[]
        while body isa UnionAll
            append!(parts, encode_all(e, Any[body.var.name, body.var.lb, body.var.ub], scope))
            push!(scope, body.var)
            body = body.body
        end
        supertype = encode(e, Base.iskindtype(body) ? Type : body.super, scope)
        fields = with_fields ? " | " * join(encode_all(e, field_parts(body), scope), ' ') : ""
        println(e.io, "define ", join([e.names[name]; supertype; parts], ' '), fields)
    end
end

"Writes a fact about some values, unless one of them cannot be written."
function fact(e::Encoder, label::String, values::Vector{Any})::Bool
    try
        parts = encode_all(e, values, TypeVar[])
        println(e.io, "fact ", label, ' ', join(parts, ' '))
        true
    catch error
        error isa Unwritable || rethrow()
        false
    end
end
