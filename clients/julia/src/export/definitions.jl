# Writes one `Module` message. What goes into which module is decided in images.jl and changes.jl.
# The bytes depend only on what is added and in what order, so callers add things in an order of their own.

struct ModuleWriter
    encoder::Encoder
    definitions::Bytes
    files::Vector{Symbol}
    file_indices::IdDict{Symbol,Int}
end

ModuleWriter() = ModuleWriter(Encoder(MODULE.terms), Bytes(), Symbol[], IdDict{Symbol,Int}())

function module_message(writer::ModuleWriter)
    out = vcat(writer.encoder.out, writer.definitions)
    for file in writer.files
        path = String(file)
        put_string!(out, MODULE.files, isvalid(path) ? path : escape_string(path))
    end
    put_number!(out, MODULE.drop_invalid, true)
    return out
end

function add_namespace!(writer::ModuleWriter, namespace::Module, counter::UInt)
    encoder, out = writer.encoder, writer.definitions
    usings = UInt32[]
    for opened in usings_at(namespace, counter)
        attempt(() -> push!(usings, name!(encoder, opened)), encoder)
    end
    put_message!(out, MODULE.namespaces) do
        put_number!(out, NAMESPACE.namespace, name!(encoder, namespace))
        put_packed!(out, NAMESPACE.usings, usings)
        put_number!(out, NAMESPACE.max_methods, max(0, @ccall jl_get_module_max_methods(namespace::Any)::Cint))
    end
end

"What the server is told about a binding. What a `using` brings in is left for it to work out."
struct Meaning
    kind::Int
    value::Any
    exported::Bool
    Meaning(kind::Int, @nospecialize(value), exported::Bool) = new(kind, value, exported)
end

const NO_MEANING = Meaning(BINDING_KIND.IMPLICIT, nothing, false)

function meaning(partition::Union{Partition,Nothing})
    partition === nothing && return NO_MEANING
    kind, exported = partition_kind(partition), partition.kind & Base.PARTITION_FLAG_EXPORTED != 0
    if is_constant(partition)
        # Reading a deprecated constant may warn, so the read has to stay.
        warns = partition.kind & Base.PARTITION_FLAG_DEPWARN != 0
        return warns ? Meaning(BINDING_KIND.VARIABLE, typeof(partition.restriction), exported) :
            Meaning(BINDING_KIND.CONSTANT, partition.restriction, exported)
    elseif kind == Base.PARTITION_KIND_GLOBAL
        return Meaning(BINDING_KIND.VARIABLE, partition.restriction, exported)
    elseif kind in (Base.PARTITION_KIND_DECLARED, Base.PARTITION_KIND_UNDEF_CONST)
        return Meaning(BINDING_KIND.VARIABLE, Any, exported)
    elseif kind in (Base.PARTITION_KIND_EXPLICIT, Base.PARTITION_KIND_IMPORTED)
        return Meaning(BINDING_KIND.IMPORT, (partition.restriction::Core.Binding).globalref, exported)
    end
    return Meaning(BINDING_KIND.IMPLICIT, nothing, exported)
end

"Adds each binding of the namespace for which `changed(binding)` gives a `Meaning`."
function add_bindings!(changed::F, writer::ModuleWriter, namespace::Module) where {F}
    names, meanings = Symbol[], IdDict{Symbol,Meaning}()
    foreach_binding(namespace) do binding
        found = changed(binding)
        found === nothing && return
        name = exported_name(namespace, binding.globalref.name)
        push!(names, name)
        meanings[name] = found
    end
    for name in sort!(names)
        isvalid(String(name)) || continue
        add_binding!(writer, GlobalRef(namespace, original_name(namespace, name)), meanings[name])
    end
end

function add_binding!(writer::ModuleWriter, reference::GlobalRef, meaning::Meaning)
    encoder, out = writer.encoder, writer.definitions
    value = attempt(encoder) do
        meaning.kind == BINDING_KIND.IMPORT ? global!(encoder, meaning.value::GlobalRef) :
        meaning.kind == BINDING_KIND.IMPLICIT ? UInt32(0) :
        within(() -> constant!(encoder, meaning.value), encoder, TypeVar[], reference)
    end
    value === nothing && return add_binding!(writer, reference, Meaning(BINDING_KIND.VARIABLE, Any, meaning.exported))
    put_message!(out, MODULE.bindings) do
        put_number!(out, BINDING.global, global!(encoder, reference))
        put_number!(out, BINDING.kind, meaning.kind)
        put_number!(out, BINDING.value, value)
        put_number!(out, BINDING.exported, meaning.exported)
    end
end

"A method's place in an order that depends on signatures alone. `scratch` is an encoder whose terms go nowhere."
method_order(scratch::Encoder, method::Method) = fingerprint(scratch, method!(scratch, method))

function sorted_methods(methods::Vector{Method})
    scratch = Encoder(MODULE.terms)
    by_order = Dict{UInt64,Method}(method_order(scratch, method) => method for method in methods)
    return Method[by_order[order] for order in sort!(collect(keys(by_order)))]
end

function add_methods!(writer::ModuleWriter, methods::Vector{Method})
    for method in sorted_methods(methods)
        add_method!(writer, method)
        while !isempty(writer.encoder.closures)
            add_method!(writer, pop!(writer.encoder.closures))
        end
    end
end

function add_method!(writer::ModuleWriter, method::Method)
    encoder, out = writer.encoder, writer.definitions
    source = lowered_code(method)
    body = source === nothing ? nothing : encode_body(encoder, method, source)
    file = get!(() -> length(push!(writer.files, method.file)) - 1, writer.file_indices, method.file)
    key, flags = method!(encoder, method), method_flags(method, source)
    method in APPROXIMATED && (flags |= FLAG.APPROXIMATE)
    name = something(attempt(() -> symbol!(encoder, stable_name(method.name)), encoder), symbol!(encoder, :_))
    namespace = something(attempt(() -> name!(encoder, method.module), encoder), name!(encoder, Core))
    put_message!(out, MODULE.methods) do
        put_number!(out, METHOD.key, key)
        put_number!(out, METHOD.name, name)
        put_number!(out, METHOD.namespace, namespace)
        put_number!(out, METHOD.argument_count, method.nargs)
        put_number!(out, METHOD.vararg, method.isva)
        put_number!(out, METHOD.flags, flags)
        put_number!(out, METHOD.constant_propagation, method.constprop)
        put_number!(out, METHOD.unspecialized, method.nospecialize % UInt32)
        put_number!(out, METHOD.unspecialized_inference, method.nospecializeinfer)
        put_number!(out, METHOD.called, method.called % UInt32)
        method.max_varargs == typemax(UInt8) || put_present!(out, METHOD.max_varargs, method.max_varargs)
        put_number!(out, METHOD.generated, isdefined(method, :generator))
        body === nothing || put_bytes!(out, METHOD.body, body)
        put_number!(out, METHOD.file, file)
        put_number!(out, METHOD.line, max(0, method.line))
    end
end

function add_deletions!(writer::ModuleWriter, methods::Vector{Method})
    # Several methods may share a widened signature, so it stays.
    keys = UInt32[method!(writer.encoder, method) for method in sorted_methods(methods) if !(method in APPROXIMATED)]
    put_packed!(writer.definitions, MODULE.deleted_methods, keys)
end
