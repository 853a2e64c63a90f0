# Compares what Inferry's code for a probe does and claims with what the runtime's own builtin does.

"What a call did, starting from one of the `STATES`."
struct Observation
    threw::Bool
    # The result, or the type of the exception.
    value::Any
    state::Vector{UInt8}
end

function observe(action, state::Vector{UInt8})
    restore!(state)
    threw, value = try
        false, action()
    catch err
        true, typeof(err)
    end
    return Observation(threw, value, current_state())
end

"Whether two results are identical, or are new objects that only their addresses tell apart."
function is_alike(a, b)
    a === b && return true
    typeof(a) === typeof(b) || return false
    a isa AbstractFloat && return isnan(a) && isnan(b)
    a isa Type && return a isa DataType && a.name.name === :New
    is_fixture(object) = haskey(CONSTANTS, object)
    return ismutable(a) && !(a isa Union{Symbol,String,Core.SimpleVector}) && !is_fixture(a) && !is_fixture(b)
end

"Whether the runtime made a bounds check that the call turned off. Compiled code would have undefined behaviour."
skips_failing_check(arguments::Vector{Any}, observed::Observation) =
    observed.threw && observed.value === BoundsError && !isempty(arguments) && arguments[end] === false

"One call of a builtin, and what the runtime does with it in each of the `STATES`."
struct Case
    row::Row
    arguments::Vector{Any}
    expected::Vector{Observation}
end

"The effects that all of the code's calls claim."
function claimed_flags(ir::CC.IRCode)
    flags = typemax(UInt32)
    for at in 1:length(ir.stmts)
        ir.stmts.stmt[at] isa Expr && (flags &= ir.stmts.flag[at])
    end
    return flags
end

"What is wrong with the code for a probe's `call`, or `nothing`."
function fault(monitor::Instrumented.Monitor, case::Case, call::Vector{Any}, ir::CC.IRCode, type)
    flags, instance = claimed_flags(ir), Instrumented.Instance(ir, type, "the code", 0)
    one, other = case.expected
    is_consistent = one.threw == other.threw && one.value === other.value
    for (state, expected) in zip(STATES, case.expected)
        actual = observe(() -> Instrumented.run_checked(monitor, instance, call), state)
        isempty(monitor.violations) || return first(splice!(monitor.violations, eachindex(monitor.violations)))
        if actual.threw != expected.threw || !is_alike(actual.value, expected.value)
            return "it gives $(repr(actual.value)) where Julia gives $(repr(expected.value))"
        end
        actual.state == expected.state || return "it leaves memory in another state than Julia does"
        has_effect = expected.state != state || case.row.has_hidden_effect && !expected.threw
        has_effect && flags & CC.IR_FLAG_EFFECT_FREE != 0 && return "it is flagged effect-free"
        # Exceptions take most of the time, and the same one need not be seen twice.
        is_consistent && one.threw && break
    end
    return !is_consistent && flags & CC.IR_FLAG_CONSISTENT != 0 ? "it is flagged consistent" : nothing
end

"Each call in the row's grids, and the first one with an argument fewer and an argument more."
function argument_lists(row::Row)
    lists = Vector{Forms}[]
    for columns in row.grids
        combinations = [Forms[]]
        for column in columns
            choices = Forms[Forms(column, index) for index in eachindex(column)]
            combinations = [push!(copy(start), choice) for start in combinations for choice in choices]
        end
        append!(lists, combinations)
        valid = first(combinations)
        push!(lists, valid[1:end-1], push!(copy(valid), Forms(Any[1], 1)))
    end
    return push!(lists, Forms[])
end

"For each signature of a probe, the cases that it covers, each with the probe's arguments."
function cases_by_signature(rows::Vector{Row})
    covered = IdDict{Any,Vector{Pair{Case,Vector{Any}}}}()
    for row in rows, list in argument_lists(row)
        arguments = Any[forms.value for forms in list]
        row.is_undefined(arguments...) && continue
        case = Case(row, arguments, [observe(() -> row.callee(arguments...), state) for state in STATES])
        any(observed -> skips_failing_check(arguments, observed), case.expected) && continue
        for call in probe_calls(row.callee, list)
            signature = Core.apply_type(Tuple, Any[typeof(part) for part in call]...)
            push!(get!(Vector{Pair{Case,Vector{Any}}}, covered, signature), case => call)
        end
    end
    return covered
end

describe(form) = form isa Unknown ? "$(repr(form.value))::$(fieldtype(typeof(form), 1))" : repr(invokelatest(form))

"The outcome for each signature. A reply that cannot be rebuilt fails its whole batch, so that is split to find it."
function compile_all(signatures::AbstractVector{Any})
    try
        return Inferry.code_ircode_batch(signatures; progress = nothing)
    catch err
        err isa Inferry.InferryError && err.reason == "UNREACHABLE" && rethrow()
        length(signatures) == 1 && return Any[err]
        return mapreduce(compile_all, vcat, Iterators.partition(signatures, cld(length(signatures), 16)))
    end
end

"A line for each signature whose code is wrong."
function faults(covered::IdDict{Any,Vector{Pair{Case,Vector{Any}}}})
    found, monitor = String[], Instrumented.Monitor()
    for signatures in Iterators.partition(collect(Any, keys(covered)), 2000)
        for (signature, outcome) in zip(signatures, compile_all(signatures))
            for (case, call) in covered[signature]
                problem = outcome isa Exception ? sprint(showerror, outcome) :
                    fault(monitor, case, call, only(outcome).first, only(outcome).second)
                problem === nothing && continue
                push!(found, "$(case.row.callee)($(join(map(describe, call[3:end]), ", "))): $problem, in $(call[1])")
                break
            end
        end
    end
    return sort!(found)
end
