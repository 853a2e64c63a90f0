# Runs a program's entries in Julia's interpreter and as Inferry compiled them, and compares all that can be observed.

struct Loaded
    program::Program
    home::Module
end

"A module that is compiled at `min` runs in Julia's interpreter."
function load(program::Program)
    name = Symbol(:Program, LOADED[] += 1)
    options = :(Base.Experimental.@compiler_options compile = min infer = false)
    home = Core.eval(@__MODULE__, Expr(:module, true, name, block(options, :(import ..Library), :(using ..Library))))
    foreach(code -> Core.eval(home, deepcopy(code)), program.definitions)
    return Loaded(program, home)
end

const LOADED = Ref(0)

function cells(home::Module)
    return Cell[home.State.CELL, home.CELL, home.CELLS[1], home.CELLS[2], home.HOLDER.cell]
end

function reset_state!(home::Module)
    empty!(LOG)
    for (index, cell) in pairs(cells(home))
        cell.value, cell.other = index, nothing
    end
    home.State.HITS[], home.COUNT[], home.typed, home.untyped = 1, 2, 3, 4
    @atomic (home.COUNTER::Shared).value = 0
    foreach(items -> copy!(items, [1, 2, 3]), (home.ITEMS, home.State.ITEMS))
end

state(home::Module) = Any[
    LOG, cells(home), home.State.HITS, home.COUNT, home.COUNTER, home.typed, home.untyped, home.ITEMS, home.State.ITEMS,
]

"Writes a value's types and contents. A mutable object that was met before is written as its number, so aliases show."
function describe(io::IO, @nospecialize(value), seen::IdDict{Any,Int})
    value isa Union{Int,Bool,Float64,Symbol,String,Nothing} && return show(io, value)
    if ismutable(value)
        haskey(seen, value) && return print(io, "#", seen[value])
        seen[value] = length(seen) + 1
    end
    print(io, nameof(typeof(value)), "(")
    parts = value isa Union{Vector{Any},Vector{Int},Vector{Cell}} ? Any[value...] :
        value isa UndefVarError ? Any[value.var] :
        value isa Exception && !(value isa Union{Failure,ErrorException}) ? Any[] :
        Any[getfield(value, index) for index in 1:nfields(value)]
    for part in parts
        describe(io, part, seen)
        print(io, ",")
    end
    print(io, ")")
end

"The result or exception, the arguments afterwards and the global state, as text; and the result, if there is one."
function observe(@nospecialize(f), home::Module, arguments::Vector{Any})
    reset_state!(home)
    values = Any[Core.eval(home, argument) for argument in arguments]
    ending, result = try
        :returned, invokelatest(f, values...)
    catch err
        err isa StackOverflowError && rethrow()
        :threw, err
    end
    io = IOBuffer()
    describe(io, Any[ending, result, values, state(home)], IdDict{Any,Int}())
    return String(take!(io)), ending === :returned ? Some{Any}(result) : nothing
end

signature(home::Module, entry::Entry) = Tuple{typeof(getglobal(home, entry.name)),entry.types...}

"What is wrong with Inferry's code for the entry, or `nothing`."
function fault(home::Module, entry::Entry, @nospecialize(compiled))
    compiled isa Exception && return sprint(showerror, compiled)
    f = getglobal(home, entry.name)
    for (ir, type) in compiled
        method = ir.debuginfo.def.def
        try
            Base.Compiler.verify_ir(ir)
        catch err
            return "invalid code for $(entry.name): " * sprint(showerror, err)
        end
        ir.argtypes[1] = Tuple{}
        closure = Core.OpaqueClosure(ir)
        for arguments in entry.arguments
            types = Tuple{(typeof(Core.eval(home, argument)) for argument in arguments)...}
            which(f, types) === method || continue
            call = "$(entry.name)($(join(arguments, ", ")))"
            expected, result = observe(f, home, arguments)
            result === nothing || result.value isa type || return "$call is inferred as $type, but gives $expected"
            actual, _ = observe(closure, home, arguments)
            actual == expected || return "$call gives\n  $actual\nand should give\n  $expected"
        end
    end
    return nothing
end

"Compiles all entries in one request, and adds each program's first fault to `faults`."
function compare!(faults::IdDict{Program,String}, loaded::Vector{Loaded})
    calls = [(it, entry) for it in loaded for entry in it.program.entries]
    signatures = Any[signature(it.home, entry) for (it, entry) in calls]
    for ((it, entry), compiled) in zip(calls, Inferry.code_ircode_batch(signatures; progress = nothing))
        haskey(faults, it.program) && continue
        found = fault(it.home, entry, compiled)
        found === nothing || (faults[it.program] = found)
    end
end

"The first fault of each program that has one, before or after its edits."
function faults_of(programs::Vector{Program})
    faults, loaded = IdDict{Program,String}(), map(load, programs)
    invokelatest(compare!, faults, loaded)
    edited = filter(it -> !isempty(it.program.edits) && !haskey(faults, it.program), loaded)
    for it in edited, code in it.program.edits
        Core.eval(it.home, deepcopy(code))
    end
    isempty(edited) || invokelatest(compare!, faults, edited)
    return faults
end
