# Reads Julia's method tables and bindings as they were at any value of the world counter. All knowledge of how the
# runtime stores them is here. Nothing here changes what it reads.

"The counter when the process started. Whatever an image defines holds from here on."
startup_counter() = unsafe_load(cglobal(:jl_require_world, UInt))

in_image(@nospecialize(object)) = (@ccall jl_object_in_image(object::Any)::UInt8) != 0

"The top module of the image that holds the object, or `nothing`."
image_top(@nospecialize(object)) = (@ccall jl_object_top_module(object::Any)::Any)::Union{Module,Nothing}

"Every method that the table has ever held, with the counters for which it was there."
table_entries(table::MethodTable) = add_entries!(TypeMapEntry[], table.defs)

function add_entries!(entries::Vector{TypeMapEntry}, @nospecialize(node))
    while node isa TypeMapEntry
        push!(entries, node)
        node = node.next
    end
    if node isa Core.TypeMapLevel
        for index in 1:fieldcount(Core.TypeMapLevel)
            add_entries!(entries, getfield(node, index))
        end
    elseif node isa Memory{Any}
        for index in 2:2:length(node)
            isassigned(node, index) && add_entries!(entries, node[index])
        end
    end
    return entries
end

method_of(entry::TypeMapEntry) = entry.func::Method

table_of(method::Method) = isdefined(method, :external_mt) ? method.external_mt::MethodTable : Core.methodtable

"Whether the method has never been replaced or deleted."
is_latest(method::Method) = method.dispatch_status & 0x01 != 0

"The method that has exactly this signature at the counter, or `nothing`."
function method_at(table::MethodTable, @nospecialize(signature), counter::UInt)
    if table === Core.methodtable
        return (@ccall jl_methtable_lookup(signature::Any, counter::UInt)::Any)::Union{Method,Nothing}
    end
    newest = nothing
    for entry in table_entries(table)
        entry.min_world <= counter <= entry.max_world && signature <: entry.sig <: signature || continue
        (newest === nothing || newest.min_world < entry.min_world) && (newest = entry)
    end
    return newest === nothing ? nothing : method_of(newest)
end

"A replaced method stays in its table, and comes back if its replacement is deleted."
function is_visible(method::Method, counter::UInt)
    method.primary_world <= counter || return false
    return is_latest(method) || method_at(table_of(method), method.sig, counter) === method
end

function specialize(method::Method, @nospecialize(signature))
    known = @ccall jl_specializations_lookup(method::Any, signature::Any)::Any
    known isa MethodInstance && return known
    parameters = (@ccall jl_type_intersection_with_env(signature::Any, method.sig::Any)::Ref{SimpleVector})[2]
    return @ccall jl_specializations_get_linfo(method::Any, signature::Any, parameters::Any)::Ref{MethodInstance}
end

"The variables of a type's `where`s, outermost first."
function type_variables(@nospecialize(type))
    variables = TypeVar[]
    while type isa UnionAll
        push!(variables, type.var)
        type = type.body
    end
    return variables
end

"The method's lowered code, or `nothing` if it has none. Callers must not change it."
function lowered_code(method::Method)
    source = isdefined(method, :source) ? method.source : nothing
    source isa Union{CodeInfo,Nothing} && return source
    return @ccall jl_uncompress_ir(method::Any, C_NULL::Ptr{Cvoid}, source::Any)::Ref{CodeInfo}
end

"Where the type's values have their `index`th reference, in bytes. The offsets follow the layout's fields, in words."
function pointer_offset(type::DataType, index::Int)
    layout = unsafe_load(Ptr{Base.DataTypeLayout}(type.layout))
    width = 1 << (layout.flags >> 1 & 3)
    at = type.layout + sizeof(Base.DataTypeLayout) + width * (2 * layout.nfields + index - 1)
    words = width == 1 ? UInt32(unsafe_load(Ptr{UInt8}(at))) : width == 2 ? UInt32(unsafe_load(Ptr{UInt16}(at))) :
        unsafe_load(Ptr{UInt32}(at))
    return sizeof(Ptr{Cvoid}) * Int(words)
end

"Names the build of Julia's runtime and of the libraries that answer foreign calls, which an image does not record."
runtime_identity() = string(unsafe_string(@ccall jl_ver_string()::Cstring), "-", Base.GIT_VERSION_INFO.commit, "-",
    String(Sys.ARCH), "-", unsafe_string(@ccall utf8proc_version()::Cstring))

const Partition = Core.BindingPartition

# A module's fields are hidden from Julia code. These are their places, in words from 1, as julia.h declares them.
const MODULE_WORDS = (bindings = 3, usings_length = 9, usings_items = 11)

module_word(namespace::Module, place::Int) = unsafe_load(Ptr{UInt}(pointer_from_objref(namespace)), place)

module_bindings(namespace::Module) =
    unsafe_load(Ptr{Any}(pointer_from_objref(namespace)), MODULE_WORDS.bindings)::SimpleVector

"Calls `visit(binding)` for each name that has been defined, imported or looked up in the module."
@inline function foreach_binding(visit, namespace::Module)
    bindings = module_bindings(namespace)
    for index in 1:length(bindings)
        binding = bindings[index]
        binding isa Core.Binding && visit(binding)
    end
end

find_binding(namespace::Module, name::Symbol) =
    (@ccall jl_get_module_binding_or_nothing(namespace::Any, name::Any)::Any)::Union{Core.Binding,Nothing}

"The newest of the binding's meanings that `accept` accepts, or `nothing`."
@inline function find_partition(accept, binding::Union{Core.Binding,Nothing})
    binding !== nothing && isdefined(binding, :partitions) || return nothing
    partition = binding.partitions
    while !accept(partition)
        isdefined(partition, :next) || return nothing
        partition = partition.next
    end
    return partition
end

partition_at(binding::Union{Core.Binding,Nothing}, counter::UInt) =
    find_partition(partition -> partition.min_world <= min(counter, partition.max_world), binding)

"What the binding meant when its image was saved."
saved_partition(binding::Union{Core.Binding,Nothing}) = find_partition(in_image, binding)

partition_kind(partition::Partition) = partition.kind % UInt8 & Base.PARTITION_MASK_KIND

"Whether the partition is the module's own constant. A backdated one is not: it only stands in for a later one."
is_constant(partition::Union{Partition,Nothing}) =
    partition !== nothing && partition_kind(partition) in (Base.PARTITION_KIND_CONST, Base.PARTITION_KIND_CONST_IMPORT)

"The modules that `using` had opened in this one by the counter."
function usings_at(namespace::Module, counter::UInt)
    newest_first = @ccall jl_module_usings(namespace::Any)::Ref{Vector{Any}}
    # No function gives the counters. They are in a list of (module, first counter, ...), oldest first.
    records = Ptr{UInt}(module_word(namespace, MODULE_WORDS.usings_items))
    usings = Module[]
    for index in eachindex(newest_first)
        stride = Int(module_word(namespace, MODULE_WORDS.usings_length)) ÷ length(newest_first)
        unsafe_load(records, (index - 1) * stride + 2) <= counter && push!(usings, newest_first[end+1-index]::Module)
    end
    return usings
end
