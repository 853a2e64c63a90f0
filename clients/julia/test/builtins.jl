# Every builtin and intrinsic, on valid and invalid arguments: each type, constant and effect that Inferry claims must
# hold of what Julia's runtime does.

module Builtins

using Inferry, Test
using ..Main: CC, Instrumented, start_server

# The helpers meet thousands of types, and must not be compiled for each.
@nospecialize

include("builtins/fixtures.jl")
include("builtins/table.jl")
include("builtins/probes.jl")
include("builtins/claims.jl")

@testset "the table has every builtin and intrinsic" begin
    values = [getglobal(home, name) for home in (Core, Core.Intrinsics) for name in names(home; all = true)
        if isdefinedglobal(home, name) && !Base.isdeprecated(home, name)]
    builtins = Base.IdSet{Any}(value for value in values if value isa Core.Builtin)
    @test length(builtins) > 150
    @test isempty(setdiff(builtins, [row.callee for row in TABLE], keys(UNCALLABLE)))
end

"Most calls throw, and a backtrace costs less on a new task's short stack."
in_new_task(body) = fetch(schedule(Task(body)))

@testset "what is claimed of each call holds" begin
    covered = in_new_task(() -> cases_by_signature(TABLE))
    @test length(covered) > 50_000
    # The server that the other tests share would go on saving these instances while they run.
    process, url = start_server()
    found = try
        withenv(() -> in_new_task(() -> faults(covered)), "INFERRY_URL" => url)
    finally
        kill(process, Base.SIGKILL)
    end
    foreach(println, first(found, 20))
    @test length(found) == 0
end

@testset "false claims are noticed" begin
    "The fault in the code for a call by concrete types, once `falsify!(statements)` has changed it."
    function falsified(falsify!, callee, arguments...)
        row = Row(callee, [grid(map(tuple, arguments)...)], Returns(false), false)
        signature = Tuple{typeof(probe),typeof(constant(callee)),(Unknown{typeof(value)} for value in arguments)...}
        case, call = first(cases_by_signature([row])[signature])
        ir, type = only(Inferry.code_ircode_by_type(signature))
        falsify!(ir.stmts)
        return fault(Instrumented.Monitor(), case, call, ir, type)
    end
    with_flag(flag) = statements -> statements.flag .|= flag
    @test falsified(identity, getfield, FREE, :a) === nothing
    @test occursin("flagged consistent", falsified(with_flag(CC.IR_FLAG_CONSISTENT), getfield, FREE, :a))
    @test occursin("flagged nothrow", falsified(with_flag(CC.IR_FLAG_NOTHROW), getfield, UNSET, :a))
    @test occursin("flagged effect-free", falsified(with_flag(CC.IR_FLAG_EFFECT_FREE), setfield!, FREE, :a, 2))
    @test occursin("is typed Char", falsified(statements -> statements.type[end-1] = Char, getfield, FREE, :a))
    folded!(statements) = statements.stmt[end] = Core.ReturnNode(1)
    @test occursin("gives 1 where Julia gives 3", falsified(folded!, getfield, FREE, :a))
end

end
