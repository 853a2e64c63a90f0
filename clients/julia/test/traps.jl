# What would go wrong if one process's view were taken for everyone's. Names and build ids are in processes.jl.

@testset "a Dict with enum and struct keys, from two processes" begin
    program = """
        module Keys
        @enum Colour red green
        struct Cell; row::Int; name::Symbol; end
        look_up(table) = (table[green], table[Cell(1, :a)], table[Cell], hash(green), objectid(Cell(1, :a)), hash(Cell))
        end
        table = Dict{Any,Int}(Keys.green => 1, Keys.Cell(1, :a) => 2, Keys.Cell => 3)
        ir, _ = only(Inferry.code_ircode(Keys.look_up, (typeof(table),)))
        ir.argtypes[1] = Tuple{}
        print(Core.OpaqueClosure(ir)(table) == Keys.look_up(table), " ", hash(Keys.green), " ", Inferry.sync())
        """
    first_answer, second_answer = (split(in_new_process(program)) for _ in 1:2)
    @test first_answer[1] == second_answer[1] == "true"
    @test first_answer[2] != second_answer[2]
    @test first_answer[3] == second_answer[3]
end

module Traps

const CELL = Ref(1)
identity_of() = objectid(CELL)
address() = UInt(pointer_from_objref(CELL))
text_address() = UInt(pointer("text"))
symbol_address() = UInt(cglobal(:jl_world_counter))
hardware() = Core.Intrinsics.have_fma(Float64)
Base.@assume_effects :total promised() = objectid(Traps) + hash(Vector{Int})

four(::Int) = 1
four(::Char) = 2
four(::Bool) = 3
four(::Symbol) = 4
@noinline each(xs) = map(x -> four(x), xs)
hidden(xs) = each(xs)
inlined(xs) = map(x -> four(x), xs)

end

@testset "$f is not folded" for f in (
    Traps.identity_of, Traps.address, Traps.text_address, Traps.symbol_address, Traps.hardware, Traps.promised,
)
    @test any(statement -> statement isa Expr, first(compiled(f)).stmts.stmt)
    f === Traps.text_address || @test outcome(f) === f()
end

@testset "an empty map behind a call that is not inlined, under max_methods = 4" begin
    context = Inferry.Context(; max_methods = 4)
    @test Inferry.return_types(x -> Traps.four(x[1]), (Vector{Any},); context) == [Int]
    for f in (Traps.hidden, Traps.inlined), xs in (Any[], Any['c'])
        ir, type = compiled(f, xs; context)
        result = run_code(ir, xs)
        @test result isa type
        @test result == f(xs) && typeof(result) === typeof(f(xs))
    end
end

@testset "the process's flags are part of the context" begin
    program = """
        checks() = (count = 0; @boundscheck count += 1; Val(count))
        ir, _ = only(Inferry.code_ircode(-, (Int, Float64)))
        print(only(Inferry.return_types(checks, ())), " ", any(s -> Meta.isexpr(s, :invoke), ir.stmts.stmt))
        """
    @test in_new_process(program) == "Val false"
    # Other flags would precompile the package again.
    @test in_new_process(program, `--check-bounds=no --inline=no --compiled-modules=existing -O0`) == "Val{0} true"
end
