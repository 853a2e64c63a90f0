# What the code claims is true, for the corpus's entries and for every instance below them.

const ENTRIES = let folder = joinpath(REPOSITORY, "bench", "corpus"), home = Module()
    paths = [joinpath(root, name) for (root, _, names) in walkdir(folder) for name in names]
    programs = [Base.include(home, path) for path in paths]
    # Native code gets the calls of these wrong.
    filter!(program -> !invokelatest(isdefined, program, :expected), programs)
    reduce(vcat, [invokelatest(() -> program.calls()) for program in programs])
end

@testset "every instance that is reached verifies" begin
    reached, seen = Any[signature_of(call) for call in ENTRIES], Base.IdSet{Core.MethodInstance}()
    # Recursion on a growing type has no last instance. Every other chain of calls ends well before this.
    for _ in 1:60
        targets, reached = reached, []
        for target in targets, (ir, _) in Inferry.code_ircode_by_type(target)
            ir isa CC.IRCode || continue
            CC.verify_ir(ir)
            CC.verify_linetable(ir.debuginfo, length(ir.stmts))
            append!(reached, s.args[1] for s in ir.stmts.stmt if Meta.isexpr(s, :invoke) && !Base.in!(s.args[1], seen))
        end
    end
    @test all(instance -> Base.moduleroot(instance.def.module) !== Base, reached)
    @test length(seen) > 500
end

@testset "each value has its type, and nothing flagged nothrow throws" begin
    monitor = Instrumented.Monitor()
    for call in ENTRIES
        @testset let call = call
            @test same_outcome(monitor, call...)
        end
    end
    @test monitor.violations == []
    @test length(monitor.instances) > 2 * length(ENTRIES)
end

@testset "false claims are noticed" begin
    monitor, instance = Instrumented.Monitor(), Base.method_instance(div, (Int, Int))
    (; ir) = monitor.instances[instance] = Instrumented.load(monitor, instance)
    ir.stmts.type[1], ir.stmts.flag[1] = Char, CC.IR_FLAG_NOTHROW
    Instrumented.dispatch(monitor, Any[div, 4, 2])
    @test_throws DivideError Instrumented.dispatch(monitor, Any[div, 4, 0])
    @test map(occursin, ["is typed Char", "flagged nothrow threw a DivideError"], monitor.violations) == [true, true]
end
