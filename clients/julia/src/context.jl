# What a tool changes about compilation, kept in the form in which each request sends it.

"""
    Context(; primitives, not_primitives, method_table, rules, max_methods, max_union_split, max_splat, inline_cost,
              inline, check_bounds)

A compilation policy. It is part of the server's cache key, and it cannot be changed once made.

- `primitives`, `not_primitives`: vectors of signature types such as `Tuple{typeof(sin),Float64}`. A call to a
  primitive is inferred but stays a call. Of the entries that a call is a subtype of, the most specific decides.
- `method_table`: an overlay table from `Base.Experimental.@MethodTable`, whose methods hide the ordinary ones.
- `rules`: strings such as `"add_float(mul_float(%a, %b), %c) => muladd(%a, %b, %c)"`, which rewrite the code.
- `max_methods`, `max_union_split`, `max_splat`, `inline_cost`: limits, which default to Julia's (3, 4, 32 and 100).
- `inline` (a `Bool`), `check_bounds` (`:auto`, `:yes` or `:no`): these default to the process's own options.
"""
struct Context
    # The terms that `message` refers to. A request adds its own to a copy.
    encoder::Encoder
    message::Bytes
    method_table::Union{MethodTable,Nothing}
end

const CHECK_BOUNDS_OPTIONS = (:auto, :yes, :no)

struct Policy
    primitives::Vector{Any}
    not_primitives::Vector{Any}
    method_table::Union{MethodTable,Nothing}
    rules::Vector{String}
    # By the field of the `Context` message that each sets.
    limits::Vector{Pair{Int,UInt32}}
    inline::Bool
    check_bounds::Symbol
end

process_inlines() = Base.JLOptions().can_inline != 0

process_bounds_checks() = CHECK_BOUNDS_OPTIONS[Base.JLOptions().check_bounds+1]

default_policy() = Policy([], [], nothing, String[], Pair{Int,UInt32}[], process_inlines(), process_bounds_checks())

function encode_context(policy::Policy)
    encoder, out = Encoder(COMPILE_REQUEST.terms), Bytes()
    for signature in policy.primitives
        put_signature!(out, CONTEXT.primitives, encoder, signature)
    end
    for signature in policy.not_primitives
        put_signature!(out, CONTEXT.not_primitives, encoder, signature)
    end
    table = policy.method_table
    table === nothing || table === Core.methodtable || put_present!(out, CONTEXT.method_table, name!(encoder, table))
    for rule in policy.rules
        put_string!(out, CONTEXT.rules, rule)
    end
    for (field, limit) in policy.limits
        put_present!(out, field, limit)
    end
    put_number!(out, CONTEXT.no_inlining, !policy.inline)
    put_number!(out, CONTEXT.bounds_checks, findfirst(==(policy.check_bounds), CHECK_BOUNDS_OPTIONS)::Int - 1)
    return Context(encoder, out, table)
end

function put_signature!(out::Bytes, field::Int, encoder::Encoder, @nospecialize(signature))
    body = Base.unwrap_unionall(signature)
    if !(body isa DataType && body.name === Tuple.name) || Base.has_free_typevars(signature)
        throw(ArgumentError("$(shown(signature)) is not a signature, such as Tuple{typeof(sin),Float64}"))
    end
    term = try_closed_type!(encoder, signature)
    term === nothing && throw(ArgumentError("the signature has a type that is too large, or whose name is not UTF-8"))
    put_message!(() -> put_present!(out, SIGNATURE.term, term), out, field)
end

"An encoder that holds the context's terms, for a request that has its terms in `field`."
function request_encoder(context::Context, field::Int)
    encoder = Encoder(field)
    for term in Span(context.encoder.out)
        put_bytes!(encoder.out, field, view(term.content.bytes, term.content.start:term.content.stop-1))
    end
    append!(encoder.fingerprints, context.encoder.fingerprints)
    append!(encoder.extents, context.encoder.extents)
    append!(encoder.mentioned, context.encoder.mentioned)
    return encoder
end

Base.show(io::IO, context::Context) =
    print(io, "Inferry.Context with ", length(contents(Span(context.message), CONTEXT.primitives)), " primitives")
