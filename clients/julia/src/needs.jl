# Answers the questions that only a running Julia can: what a generator returns, and what one of a fixed list of
# foreign calls gives. Callers hold the session's lock.

"The foreign calls that the server may ask for. Each is pure, and gives the same in every process."
const FOREIGN_CALLS = IdDict{Symbol,Function}()

# The name, the C result, and the Julia type of each argument.
for (name, result, parameters...) in (
    (:jl_type_intersection, Any, Type, Type), (:jl_type_morespecific, Cint, Type, Type),
    (:utf8proc_category, Cint, UInt32), (:utf8proc_charwidth, Cint, UInt32), (:utf8proc_islower, Cint, UInt32),
    (:utf8proc_isupper, Cint, UInt32), (:utf8proc_tolower, UInt32, UInt32), (:utf8proc_totitle, UInt32, UInt32),
    (:utf8proc_toupper, UInt32, UInt32), (:utf8proc_grapheme_break, Bool, UInt32, UInt32),
)
    c_types = Expr(:tuple, (isbitstype(type) ? type : Any for type in parameters)...)
    checked = (:(arguments[$index]::$type) for (index, type) in enumerate(parameters))
    FOREIGN_CALLS[name] = @eval (arguments::Vector{Any}) -> ccall($(QuoteNode(name)), $result, $c_types, $(checked...))
    precompile(FOREIGN_CALLS[name], (Vector{Any},))
end

"The answers that go with one request, in all its rounds."
struct Answers
    session::Session
    snapshot::Snapshot
    # Each is written as this field of the request.
    field::Int
    out::Bytes
    # By the id of its need, where each ends in `out`.
    ends::Dict{String,Int}
end

Answers(session::Session, snapshot::Snapshot, field::Int) =
    Answers(session, snapshot, field, Bytes(), Dict{String,Int}())

"Answers the needs of a reply, which every kind of reply has in the same field. Returns whether there are any."
function answer_needs!(answers::Answers, reply::Span)
    needs = contents(reply, COMPILE_RESPONSE.needs)
    for need in needs
        decoder = Decoder(answers.session, answers.snapshot, need, NEED.terms)
        answer!(answers, text(need, NEED.id), decoder, something(number(need, NEED.question), UInt32(0)))
    end
    return !isempty(needs)
end

"""
Answers for each generated body that a `CompileResponse` assumes and that this process may not share. Returns whether
there are any. The request carried the first `sent` bytes of the answers, so the reply's digests of those are its own.
"""
function answer_assumptions!(answers::Answers, reply::Span, sent::Int)
    (; session, snapshot), is_doubtful = answers, false
    for instance in contents(reply, COMPILE_RESPONSE.instances)
        code, decoder = content(instance, INSTANCE.code), nothing
        for assumption in contents(code, CODE.assumptions)
            id, digest = text(assumption, ASSUMPTION.need), text(assumption, ASSUMPTION.answer)
            get(snapshot.confirmed, id, nothing) == digest && continue
            decoder === nothing && (decoder = Decoder(session, snapshot, code, CODE.terms))
            question = something(number(assumption, ASSUMPTION.question), UInt32(0))
            body = generated_body(snapshot, value(decoder, question)::MethodInstance)
            get(answers.ends, id, typemax(Int)) <= sent && (body.digest = digest)
            if body.digest == digest
                snapshot.confirmed[id] = digest
            else
                answer!(answers, id, decoder, question)
                is_doubtful = true
            end
        end
    end
    return is_doubtful
end

function answer!(answers::Answers, id::String, decoder::Decoder, question::UInt32)
    (; session, snapshot, out) = answers
    haskey(answers.ends, id) && return nothing
    encoder, term = Encoder(ANSWER.terms), term_at(decoder, question)
    answer = term.kind == KIND.INSTANCE ?
        generated_answer(encoder, snapshot, value(decoder, question)::MethodInstance) :
        foreign_answer(encoder, child_value(decoder, term, 1)::Symbol, child_values(decoder, term, 2))
    put_message!(out, answers.field) do
        put_string!(out, ANSWER.id, id)
        # An answer cannot define anything.
        if answer !== nothing && all(object -> defines(session, snapshot, object), encoder.mentioned)
            append!(append!(out, encoder.out), answer)
        end
    end
    answers.ends[id] = length(out)
    return nothing
end

function generated_answer(encoder::Encoder, snapshot::Snapshot, instance::MethodInstance)
    (; source) = generated_body(snapshot, instance)
    body = source === nothing ? nothing : encode_body(encoder, instance, source)
    body === nothing && return nothing
    out = Bytes()
    put_message!(out, ANSWER.generated) do
        put_bytes!(out, GENERATED_BODY.body, body)
        put_number!(out, GENERATED_BODY.argument_count, source.nargs)
        put_number!(out, GENERATED_BODY.vararg, source.isva)
        put_number!(out, GENERATED_BODY.flags, method_flags(instance.def::Method, source))
    end
    return out
end

function foreign_answer(encoder::Encoder, name::Symbol, arguments::Vector{Any})
    out = Bytes()
    try
        put_present!(out, ANSWER.value, constant!(encoder, FOREIGN_CALLS[name](arguments)))
    catch err
        err isa InterruptException && rethrow()
        return nothing
    end
    return out
end
