# Gives each module, type and method table a name of its own, and finds the object again from the name alone, in a
# process that never exported it. Callers hold the session's lock.
#
# A name is an owner and a symbol. Where those are not enough, a made-up namespace, the qualifier, sits between them:
#   `#generation 2`      the second thing to have that name: a redefined struct, a replaced module, a same-named package
#   `#unbound IMAGE 1`   the first thing met that no constant of that name holds, such as an anonymous module

const Named = Union{Module,TypeName,MethodTable}

"A package, `Core`, `Base` and `Main` have no owner."
const Owner = Union{Module,Nothing}

struct Qualifier
    owner::Owner
    label::Symbol
end

const UNBOUND_LABELS = IdDict{Named,Symbol}()
const UNBOUND_OBJECTS = IdDict{Tuple{Qualifier,Symbol},Named}()

is_qualifier(label::Symbol) = startswith(String(label), "#generation ") || startswith(String(label), "#unbound ")

function owner_of(@nospecialize(object::Named))::Owner
    object isa TypeName && return object.module
    object isa MethodTable && return object.module
    parent = parentmodule(object::Module)
    return parent === object || object === Base ? nothing : parent
end

name_of(@nospecialize(object::Named))::Symbol =
    object isa Module ? nameof(object) : object isa TypeName ? object.name : (object::MethodTable).name

"The module, method table or type name that a constant stands for, if any."
function named_by(partition::Union{Partition,Nothing})
    is_constant(partition) || return nothing
    value = partition.restriction
    value isa Union{Module,MethodTable} && return value
    value isa Union{DataType,UnionAll} || return nothing
    type = Base.unwrap_unionall(value)
    return type isa DataType ? type.name : nothing
end

"All that has been defined under this name, oldest first."
function generations(owner::Owner, name::Symbol)
    found = Named[]
    function consider(@nospecialize(object))
        if object isa Named && name_of(object) === name && owner_of(object) === owner
            any(known -> known === object, found) || push!(found, object)
        end
    end
    if owner === nothing
        foreach(consider, Base.loaded_modules_order)
        return found
    end
    # The name may be bound to an earlier thing again, which must keep its place.
    newest_first = Any[]
    find_partition(partition -> (push!(newest_first, named_by(partition)); false), find_binding(owner, name))
    foreach(consider, reverse!(newest_first))
    return found
end

"The label of the qualifier that the object needs, or `nothing`."
function qualifier_label(@nospecialize(object::Named))
    label = get(UNBOUND_LABELS, object, nothing)
    label === nothing || return label
    owner, name = owner_of(object), name_of(object)
    generation = findfirst(known -> known === object, generations(owner, name))
    generation === nothing || return generation == 1 ? nothing : Symbol("#generation " * string(generation))
    top = image_top(object)
    prefix = "#unbound " * (top === nothing ? "" : String(nameof(top)) * " ")
    for ordinal in Iterators.countfrom(1)
        label = Symbol(prefix * string(ordinal))
        get!(UNBOUND_OBJECTS, (Qualifier(owner, label), name), object) === object || continue
        return UNBOUND_LABELS[object] = label
    end
end

"The object with this name, or `nothing`. An unbound one is found only after it has been exported."
function find_named(owner::Union{Owner,Qualifier}, name::Symbol)
    owner isa Qualifier || return get(generations(owner, name), 1, nothing)
    generation = tryparse(Int, chopprefix(String(owner.label), "#generation "))
    generation === nothing && return get(UNBOUND_OBJECTS, (owner, name), nothing)
    return get(generations(owner.owner, name), generation, nothing)
end

"The name of a variable without the counters that lowering and `gensym` put in it, which depend on load order."
function stable_name(name::Symbol)
    spelling = String(name)
    '#' in spelling || return name
    kept, counting = Bytes(), false
    for byte in codeunits(spelling)
        counting |= byte == UInt8('#')
        counting && UInt8('0') <= byte <= UInt8('9') || push!(kept, byte)
    end
    return Symbol(kept)
end

"""
Keyword bodies (`#f#12`), top-level closures (`#3#4`) and gensyms end in a counter that any earlier definition moves.
Outside images such a name is exported as its stem and its place among the module's names with that stem (`#f# 1`).
"""
mutable struct Aliases
    # How many of the module's bindings have been looked at. New ones are only ever added at the end.
    scanned::Int
    const exported::IdDict{Symbol,Symbol}
    const original::IdDict{Symbol,Symbol}
    const stem_counts::IdDict{Symbol,Int}
end

const ALIASES = IdDict{Module,Aliases}()

"A closure inside a method (`#f##0#f##1`) is already numbered within its function."
function ends_in_counter(name::Symbol)
    spelling = codeunits(String(name))
    at = something(findlast(byte -> !(UInt8('0') <= byte <= UInt8('9')), spelling), 0)
    return 1 < at < length(spelling) && spelling[at] == UInt8('#') != spelling[at-1]
end

function exported_name(namespace::Module, name::Symbol)
    (namespace === Main || !in_image(namespace)) && ends_in_counter(name) || return name
    aliases = get!(ALIASES, namespace) do
        Aliases(0, IdDict{Symbol,Symbol}(), IdDict{Symbol,Symbol}(), IdDict{Symbol,Int}())
    end
    bindings = module_bindings(namespace)
    while aliases.scanned < length(bindings) && bindings[aliases.scanned+1] isa Core.Binding
        original = (bindings[aliases.scanned += 1]::Core.Binding).globalref.name
        ends_in_counter(original) || continue
        stem = stable_name(original)
        place = aliases.stem_counts[stem] = get(aliases.stem_counts, stem, 0) + 1
        alias = aliases.exported[original] = Symbol(String(stem) * " " * string(place))
        aliases.original[alias] = original
    end
    return get(aliases.exported, name, name)
end

function original_name(namespace::Module, name::Symbol)
    aliases = get(ALIASES, namespace, nothing)
    return aliases === nothing ? name : get(aliases.original, name, name)
end
