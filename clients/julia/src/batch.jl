# Compiles many signatures in one request. Results are rebuilt as they stream in, while the server goes on compiling.

const PROGRESS_WIDTH = 30

mutable struct Batch
    const query::Query
    const progress::Union{IO,Nothing}
    # An entry for each signature: its results, an `InferryError`, or `nothing` while it is outstanding.
    const outcomes::Vector{Any}
    finished::Int
end

function compile_batch(query::Query, @nospecialize(progress::Union{IO,Nothing}))
    batch = Batch(query, progress, fill!(Vector{Any}(undef, length(query.target::Vector{Any})), nothing), 0)
    recovering(() -> run_rounds!(batch))
    for (index, outcome) in pairs(batch.outcomes)
        outcome isa InferryError || continue
        single = Query((query.target::Vector{Any})[index], query.context, query.counter, query.output)
        batch.outcomes[index] = refused_outcome(single, outcome)
    end
    return batch.outcomes
end

function run_rounds!(batch::Batch)
    answers = nothing
    for _ in 1:MAX_ROUNDS
        outstanding = Int[index for index in eachindex(batch.outcomes) if batch.outcomes[index] === nothing]
        isempty(outstanding) && return nothing
        prepared = prepare(batch.query, COMPILE_BATCH_REQUEST) do out, encoder
            for index in outstanding
                put_signature!(out, COMPILE_BATCH_REQUEST.signatures, encoder, (batch.query.target::Vector{Any})[index])
            end
        end
        (; session, snapshot) = prepared
        if answers === nothing || answers.snapshot !== snapshot
            answers = Answers(session, snapshot, COMPILE_BATCH_REQUEST.answers)
        end
        current, sent = answers, length(answers.out)
        post(session.server, "/v1/compile/batch", append!(prepared.message, current.out)) do body
            take_messages!(body) do message
                index = get(outstanding, something(number(message, COMPILE_BATCH_RESPONSE.index), 0) + 1, 0)
                index == 0 && bad_reply("has a result that was not asked for")
                outcome = @lock LOCK batch_outcome!(current, sent, message)
                record!(batch, index, outcome)
            end
        end
    end
    too_many_rounds()
end

"Calls `visit(message)` for each whole message at the start of `body`, and removes them."
function take_messages!(visit, body::Bytes)
    stream, at = Span(body), 1
    while any(index -> body[index] < 0x80, at:length(body))
        size, start = varint_at(stream, at)
        size <= stream.stop - start || break
        at = start + size % Int
        visit(Span(body, start, at))
    end
    deleteat!(body, 1:at-1)
    return nothing
end

"The outcome for one signature, or `nothing` if it must be asked for again with the answers that this adds."
function batch_outcome!(answers::Answers, sent::Int, message::Span)
    failure = content(message, COMPILE_BATCH_RESPONSE.error)
    sizeof(failure) > 0 && return reported(failure)
    reply = content(message, COMPILE_BATCH_RESPONSE.response)
    (answer_needs!(answers, reply) || answer_assumptions!(answers, reply, sent)) && return nothing
    return results(answers.session, answers.snapshot, reply, OUTPUT.CODE)
end

function record!(batch::Batch, index::Int, @nospecialize(outcome))
    outcome === nothing && return nothing
    is_forgotten(outcome) && throw(outcome)
    batch.finished += batch.outcomes[index] === nothing
    batch.outcomes[index] = outcome
    done, total = batch.finished, length(batch.outcomes)
    # At most a hundred updates, however many signatures there are.
    if batch.progress !== nothing && 100done ÷ total != 100(done - 1) ÷ total
        invokelatest(print, batch.progress, progress_bar(done, total))
    end
    return nothing
end

function progress_bar(done::Int, total::Int)
    filled = PROGRESS_WIDTH * done ÷ total
    bar = "="^filled * " "^(PROGRESS_WIDTH - filled)
    return string("\rCompiling [", bar, "] ", string(done), "/", string(total), done == total ? "\n" : "")
end
