# The functions that users call. Each only gathers its arguments, and runs the rest in the world in which the package
# was loaded, where no later definition can invalidate its precompiled code.

public Context, InferryError, code_ircode, code_ircode_batch, code_ircode_by_type, return_types, sync
public Explanation, Finding, check, explain, invalidations, query

const HOME_WORLD = Ref(typemax(UInt))

function __init__()
    HOME_WORLD[] = Base.get_world_counter()
    return nothing
end

at_home(@nospecialize(f), @nospecialize(arguments...)) = Base.invoke_in_world(HOME_WORLD[], f, arguments...)

"""
    sync(; world = Base.get_world_counter()) -> String

Sends the server whatever it lacks of this process's definitions, and returns the id of the server's world for them.
The other functions do this themselves, so it only moves the cost.
"""
sync(; world::UInt = Base.get_world_counter()) = at_home(sync_world, world)::String

"""
    code_ircode_by_type(signature; context, world) -> Vector{Any}
    code_ircode_by_type(instance::Core.MethodInstance; context, world) -> Vector{Any}

Like `Base.code_ircode_by_type`: a pair `IRCode => return type` for each method that matches, and none if no method
does. Each call returns a fresh `IRCode`. `context` is a [`Context`](@ref), and `world` is any value that Julia's world
counter has had in this process. Throws an [`InferryError`](@ref) if the server refuses or cannot be reached.
"""
function code_ircode_by_type(@nospecialize(target::Union{Type,MethodInstance});
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    return at_home(compile, Query(target, context, world, OUTPUT.CODE))::Vector{Any}
end

"""
    code_ircode(f, types; context, world) -> Vector{Any}

Like `Base.code_ircode`. See [`code_ircode_by_type`](@ref).
"""
function code_ircode(@nospecialize(f), @nospecialize(types = Base.default_tt(f));
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    return code_ircode_by_type(Base.signature_type(f, types); context, world)
end

"""
    return_types(f, types; context, world) -> Vector{Any}

Like `Base.return_types`: the inferred type for each method that matches. The server skips optimisation.
"""
function return_types(@nospecialize(f), @nospecialize(types = Base.default_tt(f));
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    return at_home(compile, Query(Base.signature_type(f, types), context, world, OUTPUT.TYPES))::Vector{Any}
end

"""
    code_ircode_batch(signatures; context, world, progress) -> Vector{Any}

Compiles many signatures in one request, on all the server's threads. Each entry is what
[`code_ircode_by_type`](@ref) gives for that signature, or the [`InferryError`](@ref) that it would throw.
A progress bar goes to the stream `progress`, which by default is `stderr` if that is a terminal, or else `nothing`.
"""
function code_ircode_batch(@nospecialize(signatures);
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter(),
        @nospecialize(progress::Union{IO,Nothing} = stderr isa Base.TTY ? stderr : nothing))
    return at_home(compile_batch, Query(as_list(signatures), context, world, OUTPUT.CODE), progress)::Vector{Any}
end

"""
    check(f, types; deny = [:dynamic_dispatch, :no_method], throwing = false, context, world) -> Vector{Finding}

Finds what is denied in the call's code and in all that it reaches, as in `@test isempty(Inferry.check(f, (Int,)))`.
`deny` has patterns, as strings, and any of `:dynamic_dispatch`, `:no_method`, `:allocation`, `:abstract_result` and
`:non_primitive`. Paths that can only throw are left out, unless `throwing` is set.
"""
function check(@nospecialize(f), @nospecialize(types = Base.default_tt(f));
        @nospecialize(deny = Any[:dynamic_dispatch, :no_method]), throwing::Bool = false,
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    subject = Query(Base.signature_type(f, types), context, world, OUTPUT.CODE)
    return at_home(run_check, subject, deny isa Union{Symbol,String} ? Any[deny] : as_list(deny), throwing)::Findings
end

"""
    query(pattern, f, types; reached = false, context, world) -> Vector{Finding}

Finds a pattern, such as `"mul_float(%x, %x)"`, in the call's code, and with `reached` in all that it reaches.
"""
function query(pattern::AbstractString, @nospecialize(f), @nospecialize(types = Base.default_tt(f));
        reached::Bool = false, context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    subject = Query(Base.signature_type(f, types), context, world, OUTPUT.CODE)
    return at_home(run_query, subject, String(pattern), reached)::Findings
end

"""
    explain(f, types; topic = :miss, context, world) -> Explanation

Says why the call missed the server's cache, or would. With `topic = :inlining`, why each call was or was not inlined.
"""
function explain(@nospecialize(f), @nospecialize(types = Base.default_tt(f)); topic::Symbol = :miss,
        context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    topic in (:miss, :inlining) || throw(ArgumentError("topic must be :miss or :inlining"))
    subject = Query(Base.signature_type(f, types), context, world, OUTPUT.CODE)
    return at_home(run_explain, subject, topic === :miss ? TOPIC.MISS : TOPIC.INLINING, nothing)::Explanation
end

"""
    invalidations(before::UInt; context, world) -> Explanation

What the definitions since the world counter was `before` invalidate, of all that the server had compiled by then: a
tree from each changed definition to the instances that read it and on to their callers.
"""
function invalidations(before::UInt; context::Union{Context,Nothing} = nothing, world::UInt = Base.get_world_counter())
    return at_home(run_explain, Query(nothing, context, before, OUTPUT.CODE), TOPIC.INVALIDATION, world)::Explanation
end

as_list(@nospecialize(items)) = items isa Vector ? Any[Core.svec(items...)...] : collect(Any, items)::Vector{Any}

const Limit = Union{Int,Nothing}

const LIMITS = (:max_methods, :max_union_split, :max_splat, :inline_cost)

function Context(; @nospecialize(primitives = []), @nospecialize(not_primitives = []),
        method_table::Union{MethodTable,Nothing} = nothing, @nospecialize(rules = []), max_methods::Limit = nothing,
        max_union_split::Limit = nothing, max_splat::Limit = nothing, inline_cost::Limit = nothing,
        inline::Bool = process_inlines(), check_bounds::Symbol = process_bounds_checks())
    check_bounds in CHECK_BOUNDS_OPTIONS || throw(ArgumentError("check_bounds must be :auto, :yes or :no"))
    limits = Pair{Int,UInt32}[]
    for (name, limit) in zip(LIMITS, Limit[max_methods, max_union_split, max_splat, inline_cost])
        limit === nothing && continue
        0 <= limit <= typemax(UInt32) || throw(ArgumentError("$name is $limit, and must be from 0 to 2^32 - 1"))
        push!(limits, CONTEXT[name] => limit % UInt32)
    end
    texts = String[String(rule)::String for rule in as_list(rules)]
    policy = Policy(as_list(primitives), as_list(not_primitives), method_table, texts, limits, inline, check_bounds)
    return @lock LOCK at_home(encode_context, policy)::Context
end
