# Makes a failing program smaller, one change at a time, for as long as it still fails.

"Smaller things that could stand where `code` does. The argument that ends recursion is left as it is."
function simplifications(@nospecialize(code))
    code isa Expr || return Any[]
    (; head, args), found = code, Any[]
    if head === :block
        append!(found, block(args[1:at-1]..., args[at+1:end]...) for at in eachindex(args))
    elseif head in (:try, :if)
        append!(found, filter(it -> it isa Expr, args[(head === :if ? 2 : 1):end]))
    elseif head in (:call, :ref, :., :&&, :||, :tuple)
        mentions(code, :depth) && return found
        append!(found, (1, true))
        head === :. || append!(found, filter(it -> !Meta.isexpr(it, :parameters), args[(head === :call ? 2 : 1):end]))
    end
    for at in eachindex(args)
        # A signature, the place of an assignment and the counter of a loop keep their form.
        at == 1 && head in (:function, :(=), :+=, :kw, :->, :while, :macrocall) && continue
        append!(found, Expr(head, args[1:at-1]..., smaller, args[at+1:end]...) for smaller in simplifications(args[at]))
    end
    return found
end

is_function(@nospecialize(code)) =
    Meta.isexpr(code, :function) || Meta.isexpr(code, :macrocall) && is_function(code.args[end])

function simplifications(program::Program)
    (; seed, definitions, edits, entries), found = program, Program[]
    without(items::Vector, at::Int) = deleteat!(copy(items), at)
    with(items::Vector, at::Int, @nospecialize(item)) = setindex!(copy(items), item, at)
    append!(found, Program(seed, definitions, without(edits, at), entries) for at in eachindex(edits))
    append!(found, Program(seed, definitions, edits, without(entries, at)) for at in eachindex(entries))
    for at in findall(is_function, definitions)
        push!(found, Program(seed, without(definitions, at), edits, entries))
        smaller = simplifications(definitions[at])
        append!(found, Program(seed, with(definitions, at, it), edits, entries) for it in smaller)
    end
    for at in findall(is_function, edits)
        append!(found, Program(seed, definitions, with(edits, at, it), entries) for it in simplifications(edits[at]))
    end
    return found
end

"The program's fault. A change may leave a program that Julia rejects, which has none."
function fault_of(program::Program)
    try
        return get(faults_of([program]), program, nothing)
    catch err
        err isa InterruptException && rethrow()
        return nothing
    end
end

"A small program for which `find_fault` gives a fault, and that fault. It tries at most `attempts` programs."
function shrink(find_fault, program::Program, fault::String; attempts::Int = 300)
    candidates, at, has_shrunk = simplifications(program), 1, false
    for _ in 1:attempts
        if at > length(candidates)
            has_shrunk && !isempty(candidates) || break
            at, has_shrunk = 1, false
        end
        found = find_fault(candidates[at])
        if found === nothing
            at += 1
        else
            program, fault, has_shrunk = candidates[at], found, true
            candidates = simplifications(program)
        end
    end
    return program, fault
end
