# Checks, queries and explanations: requests that hold a compile request, and whose replies are plain data.

const Frame = @NamedTuple{name::String, file::String, line::Int}

"""
A place where a pattern or condition holds. `test` is the pattern's text or the condition's name. `bindings` gives each
hole's value and type, as text. `chain` has the calls that lead there, from the function that was asked about.
"""
struct Finding
    test::String
    message::String
    instruction::String
    bindings::Vector{Pair{Symbol,String}}
    file::String
    line::Int
    chain::Vector{Frame}
end

const Findings = Vector{Finding}

Base.show(io::IO, finding::Finding) = print(io, finding.file, ":", finding.line, ": ", finding.message)

function Base.show(io::IO, ::MIME"text/plain", finding::Finding)
    print(io, finding, "\n    ", finding.instruction)
    foreach(((hole, value),) -> print(io, "\n    %", hole, " is ", value), finding.bindings)
    foreach(frame -> print(io, "\n  in ", frame.name, " at ", frame.file, ":", frame.line), reverse(finding.chain))
end

const Step = @NamedTuple{depth::Int, verdict::Symbol, subject::String, reason::String, file::String, line::Int}

"Trees of `steps`, parents first, each with a verdict such as `:never_seen` or `:inlined`. It shows as `text`."
struct Explanation
    steps::Vector{Step}
    text::String
end

Base.show(io::IO, explanation::Explanation) = print(io, explanation.text)

"An enumeration's names as Julia would spell them."
spelled(names::NamedTuple) = Symbol[Symbol(lowercase(String(name))) for name in keys(names)]

const CONDITIONS, VERDICTS = spelled(CONDITION), spelled(VERDICT)

text(message::Span, id::Int) = text(content(message, id))

integer(message::Span, id::Int) = Int(something(number(message, id), UInt32(0)))

"The reply to a request whose first field is the compile request, and whose others are in `rest`."
function ask(subject::Query, route::String, rest::Bytes, own_bodies_only::Bool)
    return last(converse(subject, route, false) do compile_request
        out = copy(rest)
        put_number!(compile_request, COMPILE_REQUEST.own_bodies_only, own_bodies_only)
        put_bytes!(out, CHECK_REQUEST.compile, compile_request)
        return out
    end)
end

function run_check(subject::Query, denied::Vector{Any}, throwing::Bool)
    isempty(denied) && return Findings()
    out = Bytes()
    for test in denied
        test isa String && (put_string!(out, CHECK_REQUEST.patterns, test); continue)
        condition = findfirst(name -> name === test, CONDITIONS)
        condition === nothing && throw(ArgumentError("$(shown(test)) is neither a pattern nor in $(shown(CONDITIONS))"))
        put_present!(out, CHECK_REQUEST.conditions, condition)
    end
    put_number!(out, CHECK_REQUEST.throwing, throwing)
    return search(subject, "/v1/check", out)
end

function run_query(subject::Query, pattern::String, reached::Bool)
    out = Bytes()
    put_string!(out, QUERY_REQUEST.pattern, pattern)
    put_number!(out, QUERY_REQUEST.reached, reached)
    return search(subject, "/v1/query", out)
end

function search(subject::Query, route::String, rest::Bytes)
    reply = recovering(() -> ask(subject, route, rest, true))
    return Finding[finding(it) for it in contents(reply, SEARCH_RESPONSE.matches)]
end

function finding(match::Span)
    bindings = Pair{Symbol,String}[
        Symbol(text(it, HOLE_BINDING.hole)) => text(it, HOLE_BINDING.value) * "::" * text(it, HOLE_BINDING.type)
        for it in contents(match, MATCH.bindings)]
    chain = Frame[Frame((text(it, FRAME.function), text(it, FRAME.file), integer(it, FRAME.line)))
        for it in contents(match, MATCH.chain)]
    return Finding(text(match, MATCH.test), text(match, MATCH.message), text(match, MATCH.instruction), bindings,
        text(match, MATCH.file), integer(match, MATCH.line), chain)
end

function run_explain(subject::Query, topic::Int, changed::Union{UInt,Nothing})
    reply = recovering() do
        out = Bytes()
        put_number!(out, EXPLAIN_REQUEST.topic, topic)
        changed === nothing || put_string!(out, EXPLAIN_REQUEST.changed_world, sync_world(changed))
        ask(subject, "/v1/explain", out, false)
    end
    step(it::Span) = Step((integer(it, FINDING.depth), get(VERDICTS, integer(it, FINDING.verdict), :unknown),
        text(it, FINDING.subject), text(it, FINDING.reason), text(it, FINDING.file), integer(it, FINDING.line)))
    steps = Step[step(it) for it in contents(reply, EXPLAIN_RESPONSE.findings)]
    return Explanation(steps, text(reply, EXPLAIN_RESPONSE.text))
end
