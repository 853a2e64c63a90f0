# Keeps the server's worlds in step with this process. A world is the loaded images, in load order, then one module
# for everything else, then one for each later change. When a package is loaded, the chain starts again from the images.

"Guards the session, the names and the caches. It is not held while the server compiles."
const LOCK = ReentrantLock()

"The server's world for one value of Julia's counter."
struct Snapshot
    id::String
    counter::UInt
    # How many of `Contents.defined` it has.
    defined_count::Int
    # The OBJECTs that replies have named, and the values that hold them, by fingerprint.
    objects::Dict{UInt64,Any}
    # The `GeneratedBody` of each instance whose generator this world has needed.
    generated::IdDict{MethodInstance,Any}
    # The server's digests of those that a reply has named, by the id of the need.
    confirmed::Dict{String,String}
end

Snapshot(id::String, counter::UInt, defined_count::Int) = Snapshot(
    id, counter, defined_count, Dict{UInt64,Any}(), IdDict{MethodInstance,Any}(), Dict{String,String}())

mutable struct Session
    const server::Server
    const default_context::Context
    images::Images
    # The last world of the chain, or "" before the first, and what it holds.
    tip::String
    contents::Contents
    const snapshots::Dict{UInt,Snapshot}
end

# Any other snapshot can be made again.
const MAX_SNAPSHOTS = 1024

const SESSION = Ref{Union{Session,Nothing}}(nothing)

"The session for the server that the environment names now."
function current_session()
    url, token = get(ENV, "INFERRY_URL", ""), get(ENV, "INFERRY_TOKEN", "")
    isempty(url) && (url = DEFAULT_URL)
    session = SESSION[]
    session !== nothing && session.server.url == url && session.server.token == token && return session
    server, context = Server(url, token), encode_context(default_policy())
    return SESSION[] = Session(server, context, Images(), "", Contents(), Dict{UInt,Snapshot}())
end

"Makes the next sync start from the images."
function restart!(session::Session)
    session.images, session.tip, session.contents = Images(), "", Contents()
    empty!(session.snapshots)
    return nothing
end

"Whether the server has lost something that it had, as when its database was replaced."
is_forgotten(@nospecialize(err)) = err isa InferryError && err.reason in ("UNKNOWN_WORLD", "UNKNOWN_MODULE")

"The world for the counter, made if need be. It defines all that is `wanted`."
function snapshot!(session::Session, counter::UInt, wanted::Vector{Named})
    known = get(session.snapshots, counter, nothing)
    known !== nothing && all(object -> defines(session, known, object), wanted) && return known
    session.images.package_count == length(Base.loaded_modules_order) || restart!(session)
    try
        extend!(session, counter, wanted)
    catch err
        is_forgotten(err) || rethrow()
        restart!(session)
        extend!(session, counter, wanted)
    end
    length(session.snapshots) < MAX_SNAPSHOTS || empty!(session.snapshots)
    return session.snapshots[counter] = Snapshot(session.tip, counter, length(session.contents.defined))
end

defines(session::Session, snapshot::Snapshot, @nospecialize(object::Named)) =
    get(session.contents.positions, object, typemax(Int)) <= snapshot.defined_count || provides(session.images, object)

function extend!(session::Session, counter::UInt, wanted::Vector{Named})
    isempty(session.tip) && (session.tip = image_world(session.server, session.images))
    changes = export_changes(session.images, session.contents, counter, wanted)
    if !isempty(changes.writer.definitions)
        source = Bytes()
        put_bytes!(source, MODULE_SOURCE.module, module_message(changes.writer))
        session.tip = create_world(session.server, session.tip, [source])
        remember_terms!(KNOWN_TERMS, changes.writer.encoder)
    end
    session.contents = commit!(changes)
    return nothing
end

"The world of the images alone. It exports those that the server lacks."
function image_world(server::Server, images::Images)
    keys, request = hints(images), Bytes()
    for key in keys
        put_string!(request, FIND_MODULES_REQUEST.keys, key)
    end
    digests = contents(post(server, "/v1/modules/find", request), FIND_MODULES_RESPONSE.digests)
    length(digests) == length(keys) || bad_reply("does not list every module that it was asked about")
    world, sources = "", Bytes[]
    for index in eachindex(keys)
        source = Bytes()
        push!(sources, source)
        missing_here = sizeof(digests[index]) == 0
        if missing_here
            put_bytes!(source, MODULE_SOURCE.module, export_image(images, images.tops[index]))
            put_string!(source, MODULE_SOURCE.hint, keys[index])
        else
            put_string!(source, MODULE_SOURCE.digest, text(digests[index]))
        end
        # One export to a request keeps each request small, and keeps what was done if a later one fails.
        missing_here || index == length(keys) || continue
        world = create_world(server, world, sources)
        empty!(sources)
    end
    return world
end

function create_world(server::Server, parent::String, sources::Vector{Bytes})
    request = Bytes()
    put_string!(request, CREATE_WORLD_REQUEST.parent, parent)
    for source in sources
        put_bytes!(request, CREATE_WORLD_REQUEST.modules, source)
    end
    worlds = contents(post(server, "/v1/worlds", request), CREATE_WORLD_RESPONSE.worlds)
    length(worlds) == length(sources) || bad_reply("does not have a world for each module")
    return text(content(worlds[end], WORLD.id))
end

function checked_counter(counter::UInt)
    (@ccall jl_is_in_pure_context()::Bool) && error("Inferry cannot be used from a generated function")
    earliest, latest = startup_counter(), Base.get_world_counter()
    earliest <= counter <= latest ||
        throw(ArgumentError("world $counter is not one that this process has been in: those are $earliest to $latest"))
    return counter
end

sync_world(counter::UInt) = @lock LOCK snapshot!(current_session(), checked_counter(counter), Named[]).id
