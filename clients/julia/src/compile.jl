# One compile: ask, answer the server's needs, and ask again until there are none.

# Each round answers every need found so far, so the rounds are as many as the needs are nested.
const MAX_ROUNDS = 1000

struct Query
    # A signature or a `MethodInstance`; for a batch, a `Vector{Any}` of signatures; or `nothing`.
    target::Any
    context::Union{Context,Nothing}
    counter::UInt
    output::Int
    Query(@nospecialize(target), context::Union{Context,Nothing}, counter::UInt, output::Int) =
        new(target, context, counter, output)
end

"A request that lacks only its answers, and the world that it is for."
struct Prepared
    session::Session
    snapshot::Snapshot
    message::Bytes
end

"""
Syncs, and writes a request whose fields are numbered as in `fields`. `put_targets!(out, encoder)` adds what to compile.
"""
@inline function prepare(put_targets!, query::Query, fields::NamedTuple)
    @lock LOCK begin
        session = current_session()
        context = something(query.context, session.default_context)
        encoder, out = request_encoder(context, fields.terms), Bytes()
        put_targets!(out, encoder)
        snapshot = snapshot!(session, checked_counter(query.counter), encoder.mentioned)
        put_string!(out, fields.world, snapshot.id)
        put_bytes!(out, fields.context, context.message)
        put_number!(out, fields.output, query.output)
        return Prepared(session, snapshot, append!(out, encoder.out))
    end
end

"Runs `request()`, and once more after a fresh sync if the server has lost the world."
@inline function recovering(request)
    try
        return request()
    catch err
        is_forgotten(err) || rethrow()
        @lock LOCK restart!(current_session())
        return request()
    end
end

compile(query::Query) = recovering(() -> compile_once(query))

function compile_once(query::Query)
    prepared, reply = try
        converse(identity, query, "/v1/compile", true)
    catch err
        outcome = err isa InferryError ? refused_outcome(query, err) : err
        outcome isa Vector{Any} ? (return outcome) : rethrow()
    end
    return @lock LOCK results(prepared.session, prepared.snapshot, reply, query.output)
end

"""
Posts `wrap(compile_request)` until the reply has no needs and, if it `has_code`, assumes no generated body but this
process's. Returns the request and the last reply.
"""
@inline function converse(wrap, query::Query, route::String, has_code::Bool)
    prepared = prepare(query, COMPILE_REQUEST) do out, encoder
        target = query.target
        target === nothing && return
        target isa MethodInstance && put_present!(out, COMPILE_REQUEST.method, method!(encoder, target.def::Method))
        put_signature!(out, COMPILE_REQUEST.signature, encoder, target isa MethodInstance ? target.specTypes : target)
    end
    (; session, snapshot, message) = prepared
    answers = Answers(session, snapshot, COMPILE_REQUEST.answers)
    for _ in 1:MAX_ROUNDS
        sent = length(answers.out)
        reply = post(session.server, route, wrap(vcat(message, answers.out)))
        is_open = @lock LOCK answer_needs!(answers, reply) || has_code && answer_assumptions!(answers, reply, sent)
        is_open || return prepared, reply
    end
    too_many_rounds()
end

"Base's results where the server refuses and Base does not, and otherwise the error."
function refused_outcome(query::Query, err::InferryError)
    (; target, context, counter, output) = query
    err.reason == "NO_METHOD" && return Any[]
    err.reason == "NO_BODY" || return err
    target isa MethodInstance && return Any[output == OUTPUT.TYPES ? Any : Pair(target.def::Method, Any)]
    # Some of the methods that match may have code.
    overlay = context === nothing ? nothing : context.method_table
    table = overlay === nothing ? CC.InternalMethodTable(counter) : CC.OverlayMethodTable(counter, overlay)
    found = Any[]
    for match in (CC.findall(target, table; limit = -1)::CC.MethodLookupResult).matches
        instance = specialize((match::Core.MethodMatch).method, match.spec_types)
        append!(found, compile(Query(instance, context, counter, output)))
    end
    return found
end

too_many_rounds() = bad_reply("still has needs after $MAX_ROUNDS rounds of answers")

"What Base gives for a `CompileResponse`: an entry for each method."
function results(session::Session, snapshot::Snapshot, reply::Span, output::Int)
    found = Any[]
    for field in reply
        field.id == COMPILE_RESPONSE.instances || continue
        code = content(field.content, INSTANCE.code)
        decoder = Decoder(session, snapshot, code, CODE.terms)
        push!(found, output == OUTPUT.TYPES ? return_type(decoder, code) : rebuild(decoder, code))
    end
    return found
end
