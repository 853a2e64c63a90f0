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

"Appends an `Answer` to `out`, as the field `field`."
function put_answer!(out::Bytes, field::Int, session::Session, snapshot::Snapshot, need::Span)
    decoder, encoder = Decoder(session, snapshot, need, NEED.terms), Encoder(ANSWER.terms)
    question = something(number(need, NEED.question), UInt32(0))
    term = term_at(decoder, question)
    answer = term.kind == KIND.INSTANCE ?
        generated_answer(encoder, snapshot, value(decoder, question)::MethodInstance) :
        foreign_answer(encoder, child_value(decoder, term, 1)::Symbol, child_values(decoder, term, 2))
    put_message!(out, field) do
        put_string!(out, ANSWER.id, text(content(need, NEED.id)))
        # An answer cannot define anything.
        if answer !== nothing && all(object -> defines(session, snapshot, object), encoder.mentioned)
            append!(append!(out, encoder.out), answer)
        end
    end
end

function generated_answer(encoder::Encoder, snapshot::Snapshot, instance::MethodInstance)
    source = remembered_code(snapshot, instance)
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
