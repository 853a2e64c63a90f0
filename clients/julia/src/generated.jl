# Runs generators, and keeps their bodies for as long as Julia would. Callers hold the session's lock.
#
# A generator may read anything: a table, the command line, the CPU. So no body that another process generated is taken
# on trust. A reply lists the bodies that it assumes, and this process sends its own for any not yet confirmed.

mutable struct GeneratedBody
    # `nothing` if the generator threw, or the signature is too abstract for it.
    const source::Union{CodeInfo,Nothing}
    # The world counter for which the generator ran.
    const counter::UInt
    # The server's digest of this body, once a reply has named it.
    digest::Union{String,Nothing}
end

"Each instance's latest body."
const GENERATED_BODIES = IdDict{MethodInstance,GeneratedBody}()

"A generator makes new objects each time that it runs, so a snapshot keeps the body that it first had."
function generated_body(snapshot::Snapshot, instance::MethodInstance)
    return get!(snapshot.generated, instance) do
        (; counter), latest = snapshot, get(GENERATED_BODIES, instance, nothing)
        latest !== nothing && is_valid(latest, counter) && return latest
        source = invokelatest(CC.get_staged, instance, counter)::Union{CodeInfo,Nothing}
        return GENERATED_BODIES[instance] = GeneratedBody(source, counter, nothing)
    end::GeneratedBody
end

"Whether the body serves another world. An edge to a binding is checked; any other holds only where it was made."
function is_valid(body::GeneratedBody, counter::UInt)
    (; source) = body
    body.counter == counter && return true
    source !== nothing && source.min_world <= counter <= source.max_world || return false
    edges = source.edges
    edges === nothing && return true
    edges isa Union{SimpleVector,Vector{Any}} || return false
    for edge in edges
        edge isa Core.Binding || return false
        partition = partition_at(edge, counter)
        partition !== nothing && partition === partition_at(edge, body.counter) || return false
    end
    return true
end
