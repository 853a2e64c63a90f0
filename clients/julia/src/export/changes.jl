# Exports the difference between what the server's world holds and what Julia held at some value of its counter.
# Julia keeps the history of methods and bindings, so the counter may be an earlier one as well as a later one.

"The `counter` of a world that holds the images and nothing else."
const AS_SAVED = UInt(0)

"What a world holds besides the images."
struct Contents
    counter::UInt
    # What the images do not provide, in the order in which it was defined.
    defined::Vector{Named}
    positions::IdDict{Named,Int}
end

Contents() = Contents(AS_SAVED, Named[], IdDict{Named,Int}())

struct Changes
    writer::ModuleWriter
    images::Images
    before::Contents
    counter::UInt
    # What this module defines for the first time.
    defined::Vector{Named}
end

"The changes that take a world from `before` to `counter`, and define `wanted` as well."
function export_changes(images::Images, before::Contents, counter::UInt, wanted::Vector{Named})
    changes = Changes(ModuleWriter(), images, before, counter, Named[])
    (; encoder) = changes.writer
    before.counter == AS_SAVED && name!(encoder, Main)
    for object in wanted
        name!(encoder, object)
    end
    for namespace in images.namespaces
        update_namespace!(changes, namespace)
    end
    for object in before.defined
        object isa Module && update_namespace!(changes, object)
    end
    # The methods may mention a table that was not known, whose methods may mention another.
    tables, done = vcat(images.tables, method_tables(before.defined)), 0
    update_methods!(changes, tables, true)
    while done < length(encoder.mentioned)
        object = encoder.mentioned[done += 1]
        (provides(images, object) || haskey(before.positions, object)) && continue
        push!(changes.defined, object)
        define!(changes, object)
    end
    return changes
end

method_tables(objects::Vector{Named}) = MethodTable[object for object in objects if object isa MethodTable]

function define!(changes::Changes, @nospecialize(object::Named))
    (; writer, counter) = changes
    if object isa Module
        add_namespace!(writer, object, counter)
        add_bindings!(binding -> difference(nothing, partition_at(binding, counter)), writer, object)
    elseif object isa TypeName
        add_type!(writer, object)
    else
        update_methods!(changes, MethodTable[object::MethodTable], false)
    end
    return nothing
end

function update_namespace!(changes::Changes, namespace::Module)
    (; writer, counter), earlier = changes, changes.before.counter
    usings_before = usings_at(namespace, earlier == AS_SAVED ? startup_counter() : earlier)
    length(usings_before) == length(usings_at(namespace, counter)) || add_namespace!(writer, namespace, counter)
    add_bindings!(writer, namespace) do binding
        before = earlier == AS_SAVED ? saved_partition(binding) : partition_at(binding, earlier)
        difference(before, partition_at(binding, counter))
    end
end

"Brings the tables' methods up to date. `known` says whether the earlier world has these tables."
function update_methods!(changes::Changes, tables::Vector{MethodTable}, known::Bool)
    (; writer, images, counter), earlier = changes, changes.before.counter
    visible, added, deleted = Method[], Method[], Method[]
    for method in all_methods(tables)
        was = known && (earlier == AS_SAVED ? method_image(images, method) !== nothing : is_visible(method, earlier))
        is = is_visible(method, counter)
        is && push!(visible, method)
        is == was || push!(is ? added : deleted, method)
    end
    # Two images may define the same signature, and deleting the loser deletes both.
    for method in deleted
        successor = method_at(table_of(method), method.sig, counter)
        successor === nothing || push!(added, successor)
    end
    add_deletions!(writer, deleted)
    add_methods!(writer, added)
    isempty(added) && earlier != AS_SAVED && return nothing
    is_new = Base.IdSet{Method}(added)
    # No image says how the methods of two different packages rank.
    is_subject(method::Method) = method in is_new || earlier == AS_SAVED && image_top(method) !== images.tops[1]
    add_outranks!(writer, visible, is_subject) do a, b
        a in is_new || b in is_new || ranking_image(images, a, b) === nothing
    end
end

"What the world holds once the server has taken the changes. The earlier `Contents` must not be used again."
function commit!(changes::Changes)
    (; defined, positions) = changes.before
    for object in changes.defined
        positions[object] = length(push!(defined, object))
    end
    return Contents(changes.counter, defined, positions)
end
