# Writes random programs. Each expression is made for a kind of value, so that most of a program runs before it throws.
# Every program ends: loops have small bounds, and a function calls only earlier ones, or itself with a smaller depth.

"What a variable holds. `:any` is a small union, and a `:maybe` is an integer that may be undefined."
const KINDS = (:int, :int, :int, :bool, :any, :any, :cell, :ref, :anyref, :array, :holder, :tuple, :maybe)

const PARAMETER_KINDS = (:int, :int, :int, :bool, :bool, :any, :cell, :array)

struct Variable
    name::Symbol
    kind::Symbol
    assignable::Bool
end

struct Callee
    name::Symbol
    parameters::Vector{Symbol}
    keywords::Vector{Symbol}
    recursive::Bool
end

"A call to compare, on several lists of arguments. Each argument is an expression, so that each run gets fresh objects."
struct Entry
    name::Symbol
    types::Vector{Any}
    arguments::Vector{Vector{Any}}
end

struct Program
    seed::Int
    definitions::Vector{Any}
    # Definitions that replace or add to the first ones. The entries are compared again after them.
    edits::Vector{Any}
    entries::Vector{Entry}
end

Base.@kwdef struct Scope
    rng::Xoshiro
    callees::Vector{Callee}
    names::Base.RefValue{Int}
    variables::Vector{Variable} = Variable[]
    depth::Int = 3
    # Off in the small functions whose calls an optimiser would like to remove.
    may_throw::Bool = true
    has_closures::Bool = false
    in_loop::Bool = false
    in_catch::Bool = false
end

function nested(scope::Scope; changes...)
    fields = (; (name => getfield(scope, name) for name in fieldnames(Scope))...)
    return Scope(; fields..., variables = copy(scope.variables), depth = scope.depth - 1, changes...)
end

chance(scope::Scope, probability::Float64) = rand(scope.rng) < probability

pick(scope::Scope, @nospecialize(choices)) = choices[rand(scope.rng, 1:length(choices))]

fresh(scope::Scope, stem::Symbol) = Symbol(stem, scope.names[] += 1)

"Evaluates one of the lines `weight => expression`. One that gives `nothing` does not apply, and another is drawn."
macro choose(scope, block)
    lines = filter(line -> !(line isa LineNumberNode), block.args)
    branches = foldr(enumerate(lines); init = nothing) do (index, line), rest
        :(choice == $index ? $(esc(line.args[3])) : $rest)
    end
    limits = cumsum(Int[line.args[2] for line in lines])
    return quote
        result = nothing
        while result === nothing
            choice = searchsortedfirst($limits, rand($(esc(scope)).rng, 1:$(limits[end])))
            result = $branches
        end
        result
    end
end

macro when(condition, value)
    return :($(esc(condition)) ? $(esc(value)) : nothing)
end

function variable(scope::Scope, kind::Symbol; assigned::Bool = false)
    fitting = [it.name for it in scope.variables if it.kind === kind && (it.assignable || !assigned)]
    return isempty(fitting) ? nothing : pick(scope, fitting)
end

"`make(name)` for a variable of the kind, if there is one."
function with_variable(@nospecialize(make), scope::Scope, kind::Symbol; assigned::Bool = false)
    name = variable(scope, kind; assigned)
    return name === nothing ? nothing : make(name)
end

function expression(scope::Scope, kind::Symbol)
    known = @when kind !== :maybe && chance(scope, scope.depth > 0 ? 0.35 : 0.75) variable(scope, kind)
    known === nothing || return known
    inner = nested(scope)
    if scope.depth > 0 && chance(scope, 0.08)
        return :($(expression(inner, :bool)) ? $(expression(inner, kind)) : $(expression(inner, kind)))
    elseif scope.depth > 0 && chance(scope, 0.02)
        return :(ifelse($(expression(inner, :bool)), $(expression(inner, kind)), $(expression(inner, kind))))
    end
    kind in (:int, :maybe) && return scope.depth > 0 ? integer(inner) : pick(scope, (0, 1, 2, 3, -1, 7))
    kind === :bool && return scope.depth > 0 ? condition(inner) : pick(scope, (true, false))
    kind === :any && return anything(inner)
    return object(inner, kind)
end

function integer(scope::Scope)
    int() = expression(scope, :int)
    throws = scope.may_throw
    return @choose scope begin
        4 => pick(scope, (0, 1, 2, 3, -1, 7))
        10 => :($(pick(scope, (:+, :+, :-, :*, :xor, :min, :max)))($(int()), $(int())))
        2 => @when throws :($(pick(scope, (:div, :rem)))($(int()), $(int())))
        5 => :($(expression(scope, :cell)).value)
        5 => :($(expression(scope, :ref))[])
        2 => @when throws :($(expression(scope, :array))[$(index(scope))])
        1 => :(length($(expression(scope, :array))))
        1 => :($(expression(scope, :holder)).count)
        1 => :($(expression(scope, :tuple))[1])
        4 => :(as_int($(expression(scope, :any))))
        1 => @when throws :($(expression(scope, :any))::Int)
        2 => with_variable(name -> :($name isa Int ? $name : $(int())), scope, :any)
        1 => with_variable(name -> :($name === nothing ? $(int()) : as_int($name)), scope, :any)
        3 => @when throws variable(scope, :maybe)
        1 => with_variable(name -> :(@isdefined($name) ? $name : $(int())), scope, :maybe)
        5 => with_variable(name -> :($name($(int()))), scope, :closure)
        5 => @when !isempty(scope.callees) && throws :(as_int($(call(scope))))
        2 => pick(scope, (:LIMIT, :(State.STEP), :typed, :(as_int(untyped))))
        2 => :(scaled($(expression(scope, pick(scope, (:int, :any))))))
        1 => :(unrolled(Val($(pick(scope, 0:3))), $(int())))
        1 => :(+(($(int()), $(int()))..., $(int())))
        1 => :(Point($(int()), $(int())).$(pick(scope, (:x, :y))))
        1 => :((a = $(int()), b = $(int())).$(pick(scope, (:a, :b))))
        1 => :(opaque($(int())))
        1 => :(@atomic COUNTER.value += $(int()))
        1 => with_variable(name -> :($name += $(int())), scope, :int; assigned = true)
        1 => @when throws Expr(:try, block(int()), false, block(int()))
    end
end

index(scope::Scope) = chance(scope, 0.6) ? pick(scope, 1:3) : :($(expression(scope, :int)) & 3)

function condition(scope::Scope)
    return @choose scope begin
        8 => :($(pick(scope, (:<, :>, :(==), :!=, :>=)))($(expression(scope, :int)), $(expression(scope, :int))))
        2 => :(isodd($(expression(scope, :int))))
        3 => :($(expression(scope, :any)) isa $(pick(scope, (:Int, :Float64, :Nothing, :Real, :Cell))))
        2 => :($(expression(scope, :any)) === $(expression(scope, :any)))
        1 => :($(expression(scope, :cell)) === $(expression(scope, :cell)))
        1 => :(!$(expression(scope, :bool)))
        3 => Expr(pick(scope, (:&&, :||)), expression(scope, :bool), expression(scope, :bool))
        1 => :($(pick(scope, (:&, :|)))($(expression(scope, :bool)), $(expression(scope, :bool))))
        1 => with_variable(name -> :(@isdefined $name), scope, :maybe)
    end
end

function anything(scope::Scope)
    return @choose scope begin
        5 => expression(scope, :int)
        4 => pick(scope, (:nothing, :nothing, 1.5, -0.0, :(:done), "text"))
        1 => expression(scope, :bool)
        1 => expression(scope, :cell)
        1 => :($(expression(scope, :cell)).other)
        2 => :($(expression(scope, :anyref))[])
        2 => @when !isempty(scope.callees) && scope.depth >= 0 && scope.may_throw call(scope)
    end
end

"A mutable object or something that holds one: new, an alias, or a global constant that is reached in some way."
function object(scope::Scope, kind::Symbol)
    int() = expression(scope, :int)
    is_deep = scope.depth >= 0
    kind === :cell && return @choose scope begin
        7 => :(Cell($(int()), $(is_deep ? expression(scope, :any) : :nothing)))
        3 => pick(scope, (:CELL, :(State.CELL), :(shared_cell()), :(CELLS[2]), :(HOLDER.cell)))
        1 => :(chosen_cell($(expression(scope, :bool))))
        1 => with_variable(name -> :($name.cell), scope, :holder)
        1 => with_variable(name -> :($name[2]), scope, :tuple)
    end
    kind === :ref && return @choose scope begin
        1 => :(Ref{Int}($(int())))
        1 => pick(scope, (:COUNT, :(State.HITS), :(shared_count())))
    end
    kind === :anyref && return :(Ref{Any}($(is_deep ? expression(scope, :any) : 1)))
    kind === :array && return chance(scope, 0.6) ? :(Int[$(int()), $(int()), 4]) : pick(scope, (:ITEMS, :(State.ITEMS)))
    kind === :holder && return :(Holder($(int()), $(expression(scope, :cell))))
    return :(($(int()), $(expression(scope, :cell))))
end

function call(scope::Scope)
    callee = pick(scope, scope.callees)
    arguments = Any[expression(nested(scope), kind) for kind in callee.parameters]
    callee.recursive && pushfirst!(arguments, pick(scope, 0:2))
    keywords = shuffle(scope.rng, filter(_ -> chance(scope, 0.6), callee.keywords))
    given = Any[Expr(:kw, name, expression(nested(scope), :int)) for name in keywords]
    return Expr(:call, callee.name, (isempty(given) ? () : (Expr(:parameters, given...),))..., arguments...)
end

block(@nospecialize(statements...)) = Expr(:block, statements...)

statements(scope::Scope, most::Int = 3) = block((statement(scope) for _ in 1:rand(scope.rng, 1:most))...)

"Adds a variable to the scope, and gives the statement that declares it."
function declaration!(scope::Scope, kind::Symbol = pick(scope, KINDS))
    name = fresh(scope, kind)
    declared = kind === :maybe ? :(local $name) : :(local $name = $(expression(operand_scope(scope), kind)))
    push!(scope.variables, Variable(name, kind, true))
    return declared
end

operand_scope(scope::Scope) = nested(scope; depth = pick(scope, (0, 1, 1, 2)))

function mutation(scope::Scope)
    operand(kind::Symbol) = expression(operand_scope(scope), kind)
    update(place) = Expr(pick(scope, (:(=), :(=), :+=)), place, operand(:int))
    return @choose scope begin
        5 => update(:($(operand(:cell)).value))
        5 => update(:($(operand(:ref))[]))
        1 => :($(operand(:cell)).other = $(operand(:any)))
        2 => with_variable(name -> :($name[] = $(operand(:any))), scope, :anyref)
        2 => @when scope.may_throw update(:($(operand(:array))[$(index(operand_scope(scope)))]))
        1 => @when scope.may_throw :(push!($(operand(:array)), $(operand(:int))))
        1 => :(setglobal!(@__MODULE__, $(QuoteNode(pick(scope, (:typed, :untyped)))), $(operand(:int))))
    end
end

function raise(scope::Scope)
    operand(kind::Symbol) = expression(operand_scope(scope), kind)
    return @choose scope begin
        5 => :(throw(Failure($(operand(:int)))))
        1 => :(throw($(operand(:cell))))
        1 => :(error("failed"))
        6 => @when scope.in_catch :(rethrow())
    end
end

function statement(scope::Scope)
    operand(kind::Symbol) = expression(operand_scope(scope), kind)
    sometimes(action) = chance(scope, 0.9) ? Expr(:&&, operand(:bool), action) : action
    assignment(kind::Symbol) = with_variable(name -> :($name = $(operand(kind))), scope, kind; assigned = true)
    is_compound, inner = scope.depth > 0, nested(scope)
    return @choose scope begin
        12 => assignment(pick(scope, KINDS))
        8 => mutation(scope)
        2 => declaration!(scope)
        3 => :(note($(operand(pick(scope, (:int, :any))))))
        4 => @when !isempty(scope.callees) call(operand_scope(scope))
        5 => sometimes(raise(scope))
        1 => sometimes(:(return $(operand(pick(scope, (:int, :any))))))
        4 => @when scope.in_loop sometimes(Expr(pick(scope, (:break, :continue))))
        3 => @when is_compound Expr(:if, operand(:bool), statements(inner), statements(nested(scope), 2))
        3 => @when is_compound loop(nested(scope; in_loop = true))
        8 => @when is_compound exception_region(scope)
        4 => @when is_compound progress_through_regions(scope)
        3 => @when is_compound && scope.has_closures closure!(scope)
    end
end

function loop(scope::Scope)
    name = fresh(scope, :i)
    bound = chance(scope, 0.5) ? pick(scope, 1:3) : :($(expression(operand_scope(scope), :int)) & 3)
    source = chance(scope, 0.15) ? :(($(expression(operand_scope(scope), :int)), 2, 5)) : :(1:$bound)
    push!(scope.variables, Variable(name, :int, false))
    chance(scope, 0.7) && return Expr(:for, :($name = $source), statements(scope))
    return Expr(:let, :($name = $bound), block(Expr(:while, :(($name -= 1) >= 0), statements(scope))))
end

function exception_region(scope::Scope)
    body, caught = statements(nested(scope), 4), fresh(scope, :caught)
    handler = statements(nested(scope; in_catch = true), 2)
    use = @choose scope begin
        4 => :nothing
        1 => :($caught isa Failure && note($caught.code))
        1 => :($caught isa Cell && ($caught.value += 1))
        1 => :($caught isa Failure || rethrow())
    end
    pushfirst!(handler.args, use)
    cleanup() = chance(scope, 0.3) ? block() : statements(nested(scope; depth = 0, in_loop = false), 2)
    return @choose scope begin
        3 => Expr(:try, body, false, block())
        5 => Expr(:try, body, caught, handler)
        3 => Expr(:try, body, false, false, cleanup())
        2 => Expr(:try, body, caught, handler, cleanup())
        1 => Expr(:try, body, caught, handler, false, statements(nested(scope), 2))
    end
end

"Code that records how far it got in a variable or a new object, and reads that after an exception has left a region."
function progress_through_regions(scope::Scope)
    name, kind, inner = fresh(scope, :progress), pick(scope, (:int, :any)), nested(scope; depth = 0)
    first = expression(inner, kind)
    initial, place = @choose scope begin
        2 => (first, name)
        1 => (:(Ref{$(kind === :int ? Int : Any)}($first)), :($name[]))
        1 => @when kind === :int (:(Cell($first, nothing)), :($name.value))
    end
    step() = :($place = $(expression(inner, kind)))
    body = block(step(), Expr(:&&, expression(operand_scope(scope), :bool), raise(inner)), statement(inner))
    for _ in 1:rand(scope.rng, 0:2)
        body = @choose scope begin
            2 => block(Expr(:try, body, false, false, block()))
            2 => block(Expr(:try, body, false, block(statement(inner), :(rethrow()))))
            1 => block(step(), Expr(:try, body, false, false, block(step())))
        end
    end
    return block(:(local $name = $initial), Expr(:try, body, false, block(:(note($place)))), :(note($place)))
end

"A closure sees only some of the variables, since one that it shares and that is assigned again loses its type."
function closure!(scope::Scope)
    name, parameter = fresh(scope, :closure), fresh(scope, :x)
    variables = push!(filter(_ -> chance(scope, 0.4), scope.variables), Variable(parameter, :int, true))
    inner = nested(scope; variables, depth = 1, in_loop = false, in_catch = false, has_closures = false)
    body = chance(scope, 0.6) ? statements(inner, 2) : block()
    push!(body.args, expression(inner, :int))
    push!(scope.variables, Variable(name, :closure, false))
    return :(local $name = $parameter -> $body)
end

"A short function takes only numbers and cannot throw, so all that keeps a call of it is its write."
function definition(rng::Xoshiro, callees::Vector{Callee}, callee::Callee, is_short::Bool)
    scope = Scope(; rng, callees, names = Ref(0), may_throw = !is_short, has_closures = rand(rng) < 0.3)
    parameters = Any[]
    for kind in callee.parameters
        push!(parameters, fresh(scope, kind))
        push!(scope.variables, Variable(parameters[end], kind, true))
    end
    keywords = Any[Expr(:kw, name, expression(nested(scope; depth = 1), :int)) for name in callee.keywords]
    append!(scope.variables, Variable(name, :int, true) for name in callee.keywords)
    body = block()
    if is_short
        push!(body.args, mutation(scope), chance(scope, 0.7) ? :nothing : expression(operand_scope(scope), :int))
    else
        append!(body.args, declaration!(scope) for _ in 1:rand(rng, 2:5))
        append!(body.args, statements(scope, 4).args)
        if callee.recursive
            arguments = Any[expression(operand_scope(scope), kind) for kind in callee.parameters]
            push!(body.args, :(depth > 0 && note($(callee.name)(depth - 1, $(arguments...)))))
        end
        shown = [it for it in scope.variables if !(it.kind in (:closure, :maybe)) && chance(scope, 0.6)]
        # An object that is returned has escaped, which hides what an optimiser does to one that has not.
        observed((; name, kind)::Variable) =
            kind === :cell ? :($name.value) : kind in (:ref, :anyref) ? :($name[]) : name
        push!(body.args, Expr(:tuple, expression(operand_scope(scope), :int), map(observed, shown)...))
        chance(scope, 0.4) && (body.args[end] = expression(operand_scope(scope), pick(scope, (:int, :any))))
    end
    callee.recursive && pushfirst!(parameters, :depth)
    signature = Expr(:call, callee.name, (isempty(keywords) ? () : (Expr(:parameters, keywords...),))..., parameters...)
    mark = pick(scope, (nothing, nothing, nothing, Symbol("@inline"), Symbol("@noinline")))
    method = Expr(:function, signature, body)
    return mark === nothing ? method : Expr(:macrocall, mark, nothing, method)
end

"The globals that programs read and write. `reset_state!` and `state` know them too."
function globals(rng::Xoshiro)
    return Any[
        :(module State
            using ..Library
            const CELL = Cell(0, nothing)
            const HITS = Ref(0)
            const ITEMS = Int[]
            const STEP = $(rand(rng, 1:3))
        end),
        :(const CELL = Cell(0, nothing)),
        :(const CELLS = (Cell(0, nothing), Cell(0, nothing))),
        :(const HOLDER = Holder(3, Cell(0, nothing))),
        :(const COUNT = Ref(0)),
        :(const COUNTER = Shared(0)),
        :(const ITEMS = Int[]),
        :(const LIMIT = $(rand(rng, 0:4))),
        :(const FACTORS = $(rand(rng, 1:5, 3))),
        :(global typed::Int = 0),
        :(global untyped = 0),
    ]
end

"Helpers are defined only if the program mentions them."
const HELPERS = Dict{Symbol,Expr}(
    :Point => :(struct Point; x::Int; y::Int; end),
    :shared_cell => :(shared_cell() = CELL),
    :shared_count => :(shared_count() = COUNT),
    :chosen_cell => :(Base.@assume_effects :foldable chosen_cell(second::Bool) = second ? CELLS[2] : CELLS[1]),
    :scaled => :(@generated scaled(x) = x <: Int ? Expr(:call, :*, :x, FACTORS[1]) : FACTORS[2]),
    :unrolled => :(@generated unrolled(::Val{N}, x) where {N} = Expr(:call, :+, :x, 0, FACTORS[1:N]...)),
)

mentions(@nospecialize(code), name::Symbol) = code === name || code isa Expr && any(it -> mentions(it, name), code.args)

function edit(rng::Xoshiro, callees::Vector{Callee})
    scope, at = Scope(; rng, callees, names = Ref(0)), rand(rng, eachindex(callees))
    callee = callees[at]
    return @choose scope begin
        4 => definition(rng, callees[1:at-1], callee, false)
        2 => :(const LIMIT = $(rand(rng, 5:9)))
        1 => :(struct Point; y::Int; x::Int; end)
        1 => :(shared_cell() = State.CELL)
        1 => :(@generated scaled(x) = x <: Int ? :(x + LIMIT) : 11)
        1 => :(scaled(x::Int) = x - 1)
        2 => @when !isempty(callee.parameters) && !callee.recursive more_specific_method(callee)
    end
end

function more_specific_method(callee::Callee)
    type, others = argument_type(callee.parameters[1]), (Symbol(:x, at) for at in 2:length(callee.parameters))
    return :($(callee.name)(x1::$type, $(others...); options...) = (note(x1); 1.5))
end

argument_type(kind::Symbol) = kind === :any ? Int : (; int = Int, bool = Bool, cell = Cell, array = Vector{Int})[kind]

function entry(rng::Xoshiro, callee::Callee)
    any_type = rand(rng, (Int, Float64, Union{Int,Nothing}, Union{Int,Float64}))
    types = Any[kind === :any ? any_type : argument_type(kind) for kind in callee.parameters]
    callee.recursive && pushfirst!(types, Int)
    function argument(@nospecialize(type))
        member = rand(rng, Base.uniontypes(type))
        number = rand(rng, (-1, 0, 1, 2, 3))
        member === Int && return number
        member === Cell && return :(Cell($number, nothing))
        member === Vector{Int} && return Expr(:ref, :Int, (1:number)...)
        return member === Bool ? rand(rng, Bool) : member === Float64 ? number / 2 : nothing
    end
    return Entry(callee.name, types, [Any[argument(type) for type in types] for _ in 1:(isempty(types) ? 1 : 5)])
end

function Program(seed::Int)
    rng, callees, functions, entries = Xoshiro(seed), Callee[], Any[], Entry[]
    count = rand(rng, 1:3)
    for index in 1:count
        is_short = index < count && rand(rng) < 0.5
        kinds, counts = is_short ? ((:int, :bool), 0:1) : (PARAMETER_KINDS, 1:3)
        parameters = Symbol[rand(rng, kinds) for _ in 1:rand(rng, counts)]
        keywords = is_short || index == count || rand(rng) < 0.6 ? Symbol[] : [:scale, :offset][1:rand(rng, 1:2)]
        callee = Callee(Symbol(:f, index), parameters, keywords, !is_short && rand(rng) < 0.1)
        push!(functions, definition(rng, callees, callee, is_short))
        push!(callees, callee)
        (index == count || !is_short && rand(rng) < 0.3) && push!(entries, entry(rng, callee))
    end
    edits = Any[edit(rng, callees) for _ in 1:(rand(rng) < 0.15 ? rand(rng, 1:2) : 0)]
    is_used(name::Symbol) = any(code -> mentions(code, name), functions) || any(code -> mentions(code, name), edits)
    helpers = Any[HELPERS[name] for name in sort!(collect(keys(HELPERS))) if is_used(name)]
    return Program(seed, vcat(globals(rng), helpers, functions), edits, entries)
end

function Base.show(io::IO, program::Program)
    source(code) = replace(string(Base.remove_linenums!(deepcopy(code))), r"#= .*? =# ?" => "")
    foreach(code -> println(io, source(code)), program.definitions)
    isempty(program.edits) || println(io, "# Later:")
    foreach(code -> println(io, source(code)), program.edits)
end
