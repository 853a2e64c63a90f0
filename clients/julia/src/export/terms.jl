# Turns types, constants and names into the term list of one message. Callers hold the session's lock.

"Something that terms cannot express, such as a type with a free variable."
struct Unexportable <: Exception end

# A constant past these limits becomes an OBJECT there.
const MAX_CONSTANT_DEPTH = 24
const MAX_CONSTANT_PARTS = 4096

# A term past these limits cannot be exported. They are just within the server's.
const MAX_NESTING = 500
const MAX_WEIGHT = 1 << 22

"How deep a term is, and how many parts it has when it is written out."
struct Extent
    nesting::Int32
    weight::Int32
end

"What an OBJECT can be found in: a constant binding, a method's code, or an instance's generated code."
const Holder = Union{GlobalRef,Method,MethodInstance}

mutable struct Encoder
    # The terms, each written as this field of the message.
    const out::Bytes
    const field::Int
    const fingerprints::Vector{UInt64}
    const extents::Vector{Extent}
    const indices::Dict{UInt64,UInt32}
    # Values whose term does not depend on where they occur.
    const known::IdDict{Any,UInt32}
    # What the terms name, in order of first use. The world must define all of it.
    const mentioned::Vector{Named}
    # The children of the terms being made.
    const stack::Vector{UInt32}
    # The variables of the enclosing `where`s, innermost last.
    scope::Vector{TypeVar}
    # Where the current constant is: `part` leads from the holder to it, along the path.
    holder::Union{Holder,Nothing}
    const path::Vector{Int}
    parts_left::Int
    # The bodies of the opaque closures that were met and are not yet exported.
    const closures::Vector{Method}
    # Whether the terms are part of a method's signature, where no program sees the names of variables.
    in_signature::Bool
    # For each module, what its types hash to in this process.
    const type_hashes::IdDict{Module,Vector{UInt}}
end

Encoder(field::Int) = Encoder(Bytes(), field, UInt64[], Extent[], Dict{UInt64,UInt32}(), IdDict{Any,UInt32}(), Named[],
    UInt32[], TypeVar[], nothing, Int[], 0, Method[], false, IdDict{Module,Vector{UInt}}())

fingerprint(encoder::Encoder, term::UInt32) = encoder.fingerprints[term+1]

"Makes a term of the children that were pushed since the stack had the height `base`."
function finish_term!(encoder::Encoder, kind::Int, base::Int, data::String = "", number::UInt32 = UInt32(0))
    (; out, stack, fingerprints) = encoder
    children = view(stack, base+1:length(stack))
    inner = (fingerprints[child+1] for child in children)
    key = GC.@preserve data fingerprint(kind, inner, pointer(data), sizeof(data), number)
    term = get(encoder.indices, key, length(fingerprints) % UInt32)
    if term == length(fingerprints)
        push!(encoder.extents, extent(encoder, children))
        encoder.indices[key] = term
        push!(fingerprints, key)
        put_message!(out, encoder.field) do
            put_number!(out, TERM.kind, kind)
            put_packed!(out, TERM.terms, children)
            isempty(data) || put_string!(out, TERM.data, data)
            put_number!(out, TERM.number, number)
        end
    end
    resize!(stack, base)
    return term
end

function extent(encoder::Encoder, children::AbstractVector{UInt32})
    nesting, weight = 0, 1
    for child in children
        inner = encoder.extents[child+1]
        nesting, weight = max(nesting, inner.nesting + 1), weight + inner.weight
    end
    nesting <= MAX_NESTING && weight <= MAX_WEIGHT || throw(Unexportable())
    return Extent(nesting, weight)
end

function term!(encoder::Encoder, kind::Int, children::Vararg{UInt32,N}; data::String = "") where {N}
    base = length(encoder.stack)
    for child in children
        push!(encoder.stack, child)
    end
    return finish_term!(encoder, kind, base, data)
end

@inline function remembered!(make, encoder::Encoder, @nospecialize(value))
    term = get(encoder.known, value, nothing)
    return term === nothing ? (encoder.known[value] = make()::UInt32) : term
end

symbol!(encoder::Encoder, name::Symbol) = remembered!(encoder, name) do
    isvalid(String(name)) || throw(Unexportable())
    term!(encoder, KIND.SYMBOL; data = String(name))
end

"A NAMESPACE for a module, a NAME for a type's name, or the GLOBAL that names a method table."
function name!(encoder::Encoder, @nospecialize(object::Named))::UInt32
    known = get(encoder.known, object, nothing)
    known === nothing || return known
    object isa TypeName && !is_exportable(object) && throw(Unexportable())
    owner, label = owner_of(object), qualifier_label(object)
    parent = owner === nothing ? nothing : name!(encoder, owner)
    label === nothing || (parent = namespace!(encoder, label, parent))
    name = object isa Module ? nameof(object) : exported_name(owner::Module, name_of(object))
    term = object isa Module ? namespace!(encoder, name, parent) :
        term!(encoder, object isa TypeName ? KIND.NAME : KIND.GLOBAL, parent::UInt32, symbol!(encoder, name))
    push!(encoder.mentioned, object)
    return encoder.known[object] = term
end

function namespace!(encoder::Encoder, name::Symbol, parent::Union{UInt32,Nothing})
    symbol = symbol!(encoder, name)
    return parent === nothing ? term!(encoder, KIND.NAMESPACE, symbol) : term!(encoder, KIND.NAMESPACE, symbol, parent)
end

function global!(encoder::Encoder, reference::GlobalRef)
    name = exported_name(reference.mod, reference.name)
    return term!(encoder, KIND.GLOBAL, name!(encoder, reference.mod), symbol!(encoder, name))
end

function method!(encoder::Encoder, method::Method)
    return remembered!(encoder, method) do
        signature, table = signature!(encoder, method), table_of(method)
        table === Core.methodtable ? term!(encoder, KIND.METHOD, signature) :
            term!(encoder, KIND.METHOD, signature, name!(encoder, table))
    end
end

"Runs `encode()` with these variables bound, and this holder."
@inline function within(encode, encoder::Encoder, scope::Vector{TypeVar}, @nospecialize(holder::Union{Holder,Nothing}))
    outer_scope, outer_holder = encoder.scope, encoder.holder
    encoder.scope, encoder.holder = scope, holder
    result = encode()
    encoder.scope, encoder.holder = outer_scope, outer_holder
    return result
end

"Runs `encode()`, or gives `nothing` if it meets something `Unexportable`."
function attempt(encode, encoder::Encoder)
    scope, holder, height, depth = copy(encoder.scope), encoder.holder, length(encoder.stack), length(encoder.path)
    in_signature, closure_count = encoder.in_signature, length(encoder.closures)
    try
        return encode()
    catch err
        err isa Unexportable || rethrow()
        encoder.scope, encoder.holder, encoder.in_signature = scope, holder, in_signature
        resize!(encoder.closures, closure_count)
        resize!(encoder.stack, height)
        resize!(encoder.path, depth)
        return nothing
    end
end

closed_type!(encoder::Encoder, @nospecialize(type)) = type_under!(encoder, TypeVar[], type)

"The type's term, or `nothing` if it cannot be exported."
function try_closed_type!(encoder::Encoder, @nospecialize(type))
    # A closure that captured the type itself would be compiled for each one.
    boxed = Some{Any}(type)
    return attempt(() -> closed_type!(encoder, boxed.value), encoder)
end

"A type, or a type's parameter, in which the variables of `scope` are bound."
function type_under!(encoder::Encoder, scope::Vector{TypeVar}, @nospecialize(type))::UInt32
    outer_scope, outer_holder = encoder.scope, encoder.holder
    encoder.scope, encoder.holder = scope, nothing
    term = type!(encoder, type)
    encoder.scope, encoder.holder = outer_scope, outer_holder
    return term
end

function type!(encoder::Encoder, @nospecialize(type))::UInt32
    (; stack, scope) = encoder
    base = length(stack)
    if type isa DataType
        simple = isconcretetype(type) || isempty(type.parameters)
        known = simple ? get(encoder.known, type, nothing) : nothing
        known === nothing || return known
        push!(stack, name!(encoder, type.name))
        # A concrete type has one spelling in a process, wherever it occurs.
        in_signature = encoder.in_signature
        encoder.in_signature &= !simple
        for parameter in type.parameters
            push!(stack, type!(encoder, parameter))
        end
        encoder.in_signature = in_signature
        term = finish_term!(encoder, KIND.DATA, base)
        simple && (encoder.known[type] = term)
        return term
    elseif type isa Union
        for member in Base.uniontypes(type)
            push!(stack, type!(encoder, member))
        end
        return finish_term!(encoder, KIND.UNION, base)
    elseif type isa UnionAll
        name, lower, upper = variable!(encoder, type.var)
        push!(scope, type.var)
        body = type!(encoder, type.body)
        pop!(scope)
        return term!(encoder, KIND.WHERE, name, lower, upper, body)
    elseif type isa TypeVar
        position = findlast(variable -> variable === type, scope)
        position === nothing && throw(Unexportable())
        return finish_term!(encoder, KIND.BOUND, base, "", UInt32(length(scope) - position))
    elseif type isa Core.TypeofVararg
        push!(stack, isdefined(type, :T) ? type!(encoder, type.T) : term!(encoder, KIND.UNDEFINED))
        isdefined(type, :N) && push!(stack, type!(encoder, type.N))
        return finish_term!(encoder, KIND.VARARG, base)
    end
    return type === Union{} ? term!(encoder, KIND.BOTTOM) : value!(encoder, type)
end

"`===` on types compares the names of their variables, so only a signature loses the counters in those."
function variable!(encoder::Encoder, variable::TypeVar)
    name = encoder.in_signature ? stable_name(variable.name) : variable.name
    return symbol!(encoder, name), type!(encoder, variable.lb), type!(encoder, variable.ub)
end

"A constant, which the encoder's holder and path lead to."
function constant!(encoder::Encoder, @nospecialize(value))
    encoder.parts_left = MAX_CONSTANT_PARTS
    return value!(encoder, value)
end

function value!(encoder::Encoder, @nospecialize(value))::UInt32
    value isa Symbol && isvalid(String(value)) && return symbol!(encoder, value)
    value isa String && return term!(encoder, KIND.STRING; data = value)
    value isa Union{Module,TypeName} && return name!(encoder, value)
    value isa Core.IntrinsicFunction && return term!(encoder, KIND.INTRINSIC; data = String(nameof(value)))
    value isa MethodTable && name!(encoder, value)
    value isa Method && value.is_for_opaque_closure && return opaque_closure!(encoder, value)
    if value isa Union{Type,TypeVar,Core.TypeofVararg}
        expressible = !Base.has_free_typevars(value) || !isempty(encoder.scope)
        return expressible ? type_under!(encoder, encoder.scope, value) : object!(encoder, value)
    end
    type = typeof(value)
    isprimitivetype(type) && return bits!(encoder, value)
    has_identity = ismutabletype(type) && !(value isa SimpleVector) || value isa Union{GenericMemoryRef,OpaqueClosure}
    (has_identity || !has_room(encoder)) && return object!(encoder, value)
    base = length(encoder.stack)
    push!(encoder.stack, closed_type!(encoder, type))
    for index in 1:(value isa SimpleVector ? length(value) : nfields(value))
        push!(encoder.stack, part!(encoder, value, index))
    end
    return finish_term!(encoder, KIND.STRUCT, base)
end

"The OBJECT for the body of an opaque closure. It also names a table, whose one method takes the captures first."
function opaque_closure!(encoder::Encoder, body::Method)
    table = object!(encoder, body)
    elements = Any[at == 1 ? Tuple : body.isva && at == body.nargs ? Vararg{Any} : Any for at in 1:body.nargs]
    encoder.known[body] = term!(encoder, KIND.METHOD, closed_type!(encoder, apply_type(Tuple, elements)), table)
    push!(encoder.closures, body)
    return table
end

has_room(encoder::Encoder) =
    encoder.holder === nothing || length(encoder.path) < MAX_CONSTANT_DEPTH && encoder.parts_left > 0

"One step of the path from a holder to a constant."
function part(@nospecialize(whole), index::Int)
    whole isa CodeInfo && return whole.code[index]
    whole isa Expr && return whole.args[index]
    whole isa PhiNode && return whole.values[index]
    return whole isa SimpleVector ? whole[index] : getfield(whole, index)
end

function part!(encoder::Encoder, @nospecialize(whole), index::Int)
    whole isa SimpleVector || isdefined(whole, index) || return term!(encoder, KIND.UNDEFINED)
    push!(encoder.path, index)
    encoder.parts_left -= 1
    term = value!(encoder, whole isa SimpleVector ? whole[index] : getfield(whole, index))
    pop!(encoder.path)
    return term
end

raw_bytes(@nospecialize(value)) =
    GC.@preserve value unsafe_string(@ccall(jl_value_ptr(value::Any)::Ptr{UInt8}), Core.sizeof(value))

"""
An address, or a hash that a macro such as `@enum` took of a type and wrote into code or a constant. Such a value must
stay out of digests, or no two processes would share a world.
"""
function differs_between_processes(encoder::Encoder, @nospecialize(value))
    value isa Union{Ptr,Core.LLVMPtr} && return true
    return value isa UInt && value > typemax(UInt16) && is_type_hash(encoder, value)
end

function is_type_hash(encoder::Encoder, value::UInt)
    holder = encoder.holder
    holder === nothing && return false
    holder isa GlobalRef && return value in type_hashes(encoder, holder.mod)
    method = holder isa Method ? holder : holder.def::Method
    for element in elements(holder isa Method ? method.sig : holder.specTypes)
        element isa DataType || continue
        value in hashes_of(Base.isType(element) ? element.parameters[1] : element) && return true
    end
    return value in type_hashes(encoder, method.module)
end

"What `objectid` and `hash` give for a type or module, without compiling either for it."
function hashes_of(@nospecialize(object))
    identity = objectid(object)
    structure = object isa Type ? (@ccall jl_type_hash(object::Any)::UInt) : identity
    return (identity, Base.hash_uint(-structure))
end

function type_hashes(encoder::Encoder, namespace::Module)
    return get!(encoder.type_hashes, namespace) do
        hashes = UInt[hashes_of(namespace)...]
        foreach_binding(namespace) do binding
            find_partition(binding) do partition
                name = named_by(partition)
                name isa TypeName && name.module === namespace && push!(hashes, hashes_of(name.wrapper)...)
                return false
            end
        end
        return hashes
    end
end

function bits!(encoder::Encoder, @nospecialize(value))
    bytes = raw_bytes(value)
    size = something(findlast(!iszero, codeunits(bytes)), 0)
    is_opaque = sizeof(bytes) > 16 || size > 0 && differs_between_processes(encoder, value)
    is_opaque && return object!(encoder, value)
    data = GC.@preserve bytes unsafe_string(pointer(bytes), size)
    return term!(encoder, KIND.BITS, closed_type!(encoder, typeof(value)); data)
end

# The runtime's own objects refer to each other in cycles, and no fold needs their fields.
const Internal = Union{Type,TypeVar,Symbol,Method,MethodInstance,MethodTable,Core.Binding,Core.CodeInstance,Task}

function object!(encoder::Encoder, @nospecialize(value))
    (; stack) = encoder
    base, type = length(stack), typeof(value)
    push!(stack, closed_type!(encoder, type))
    push!(stack, holder!(encoder, value))
    if ismutabletype(type) && !(value isa Internal) && has_room(encoder)
        count = nfields(value)
        while count > 0 && !isconst(type, count)
            count -= 1
        end
        for index in 1:count
            push!(stack, isconst(type, index) ? part!(encoder, value, index) : term!(encoder, KIND.UNDEFINED))
        end
    end
    return finish_term!(encoder, KIND.OBJECT, base)
end

"`held(holder, path...)`, or `bits(bytes)` for a plain value that has no holder, such as a type's parameter."
function holder!(encoder::Encoder, @nospecialize(value))
    (; holder, stack) = encoder
    if holder === nothing
        isprimitivetype(typeof(value)) || throw(Unexportable())
        bytes = term!(encoder, KIND.STRING; data = raw_bytes(value))
        return term!(encoder, KIND.SYNTAX, symbol!(encoder, :bits), bytes)
    end
    base = length(stack)
    push!(stack, symbol!(encoder, :held))
    push!(stack, holder isa GlobalRef ? global!(encoder, holder) : holder isa Method ? method!(encoder, holder) :
        term!(encoder, KIND.INSTANCE, method!(encoder, holder.def::Method), closed_type!(encoder, holder.specTypes)))
    for index in encoder.path
        push!(stack, bits!(encoder, index))
    end
    return finish_term!(encoder, KIND.SYNTAX, base)
end
