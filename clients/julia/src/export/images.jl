# The system image and each package image become one module, which holds what the image held when it was saved.
# It is the same in every process that loads the image, so the server can keep it under the image's build id.

# Part of every hint. Raise it whenever the bytes of an export change.
const EXPORT_FORMAT = 3

"The images that are loaded, each named by its top module, in load order."
struct Images
    tops::Vector{Module}
    # The image of each module that can be reached by name. `Main` is in none.
    homes::IdDict{Module,Module}
    namespaces::Vector{Module}
    tables::Vector{MethodTable}
    # How many packages were loaded when this was made.
    package_count::Int
end

function Images()
    packages = @lock Base.require_lock copy(Base.loaded_modules_order)
    images = Images(Module[], IdDict{Module,Module}(), Module[], MethodTable[Core.methodtable], length(packages))
    for package in packages
        top = image_top(package)
        (top === nothing || package === Main) && continue
        top in images.tops || push!(images.tops, top)
        explore!(images, package, top)
    end
    return images
end

function explore!(images::Images, namespace::Module, top::Module)
    haskey(images.homes, namespace) && return nothing
    images.homes[namespace] = top
    push!(images.namespaces, namespace)
    children = Symbol[]
    foreach_binding(namespace) do binding
        partition = saved_partition(binding)
        is_constant(partition) || return
        value = partition.restriction
        value isa MethodTable && !(value in images.tables) && push!(images.tables, value)
        value isa Module && owner_of(value) === namespace && nameof(value) === binding.globalref.name &&
            push!(children, nameof(value))
    end
    for name in sort!(children)
        explore!(images, named_by(saved_partition(find_binding(namespace, name)))::Module, top)
    end
    return nothing
end

"Whether the module of some image is sure to define the object."
function provides(images::Images, @nospecialize(object::Named))
    object isa Module && return haskey(images.homes, object)
    object isa MethodTable && return object in images.tables
    name = object::TypeName
    return haskey(images.homes, name.module) && named_by(saved_partition(find_binding(name.module, name.name))) === name
end

"The image whose module holds the method, or `nothing`."
function method_image(images::Images, method::Method)
    top = image_top(method)
    top !== nothing && top in images.tops && table_of(method) in images.tables || return nothing
    return is_visible(method, max(startup_counter(), method.primary_world)) ? top : nothing
end

"The image whose module says how two methods rank, or `nothing`. Of two packages, neither need know the other."
function ranking_image(images::Images, a::Method, b::Method)
    first, second, system = method_image(images, a), method_image(images, b), images.tops[1]
    return first === system ? second : second === system || first === second ? first : nothing
end

all_methods(tables::Vector{MethodTable}) =
    Method[method_of(entry) for table in tables for entry in table_entries(table)]

function hints(images::Images)
    # The names in an export depend on load order only where two packages share a name.
    namesakes = ""
    for namespace in images.namespaces
        owner_of(namespace) === nothing && qualifier_label(namespace) !== nothing &&
            (namesakes *= "-" * string(Base.module_build_id(namespace) % UInt64; base = 16))
    end
    prefix = "julia-" * string(EXPORT_FORMAT) * "-" * runtime_identity() * "-"
    return String[prefix * string(Base.module_build_id(top); base = 16) * namesakes for top in images.tops]
end

function export_image(images::Images, top::Module)
    writer = ModuleWriter()
    for namespace in images.namespaces
        images.homes[namespace] === top && name!(writer.encoder, namespace)
    end
    if top === images.tops[1]
        # The server keeps the answers to foreign calls apart by a world's first module.
        build = runtime_identity() * "-" * string(Base.module_build_id(top); base = 16)
        add_binding!(writer, GlobalRef(Core, Symbol("#build")), Meaning(BINDING_KIND.CONSTANT, build, false))
    end
    methods = all_methods(images.tables)
    is_own(method::Method) = method_image(images, method) === top
    add_methods!(writer, filter(is_own, methods))
    add_outranks!((a, b) -> ranking_image(images, a, b) === top, writer, methods, is_own)
    # Defining one thing mentions others, so the list grows as it is read.
    for object in writer.encoder.mentioned
        object === Main && continue
        provides(images, object) && image_top(object) !== top && continue
        object isa TypeName && add_type!(writer, object)
        object isa Module || continue
        add_namespace!(writer, object, startup_counter())
        add_bindings!(binding -> difference(nothing, saved_partition(binding)), writer, object)
    end
    return module_message(writer)
end

"The later meaning, or `nothing` if it is the same as the earlier."
function difference(before::Union{Partition,Nothing}, after::Union{Partition,Nothing})
    before === after && return nothing
    return meaning(before) === meaning(after) ? nothing : meaning(after)
end
