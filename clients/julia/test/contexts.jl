# A context's policy reaches the server.

module Policies

@inline marked(x) = x + x
user(x) = marked(x) + 1
indexed(xs) = xs[2]
several(::Int) = 1
several(::Char) = 2
open_call(xs) = several(xs[1])

on_constants() = user(1)
replaced(_) = 0
on_abstract(xs) = replaced(xs[1])

Base.Experimental.@MethodTable TABLE
Base.Experimental.@overlay TABLE @noinline replaced(x) = (print(devnull, x); 'o')
Base.Experimental.@overlay TABLE marked(x::Int) = 0.5

end

keeps_marked(x; options...) =
    only(methods(Policies.marked)) in invoked_methods(first(compiled(Policies.user, x; options...)))

@testset "primitives and exclusions" begin
    marked = typeof(Policies.marked)
    context = Inferry.Context(; primitives = [Tuple{marked,Real}], not_primitives = [Tuple{marked,Integer}])
    @test keeps_marked(1.0; context)
    @test !keeps_marked(1; context)
    @test !keeps_marked(1.0)
    @test outcome(Policies.user, 1.0; context) == 3.0
end

module Primitives

@inline constant(::Float64) = 4
@inline constant(::Int) = 5
@inline second(_, x::Real) = x
@noinline relay(x) = (constant(x); nothing)
Base.@assume_effects :total promise(x) = (constant(x); 1)

result_constant(x) = constant(x) + 1
result_unused(x) = (constant(x); x)
some_constant(x) = second(x, 2.0)
partly_known(x) = second((x, 1), 2.0)
abstract_argument(xs) = constant(xs[1])
union_argument(flag) = constant(flag ? 1.0 : 1)
through_invoke(x) = invoke(second, Tuple{Any,Real}, :a, x)
through_splat(xs) = second(xs...)
through_promise(x) = promise(x)
through_relay(x) = (relay(x); x)
all_constant() = constant(1.0) + promise(1.0)
builtin(x, y) = (Base.mul_int(x, y); x)

const CONTEXT = Main.Inferry.Context(;
    primitives = [Tuple{typeof(constant),Float64}, Tuple{typeof(second),Any,Float64},
        Tuple{Core.IntrinsicFunction,Int,Int}])

end

"The functions that the code calls or invokes."
callees(ir::CC.IRCode) =
    Any[s.args[s.head === :call ? 1 : 2] for s in ir.stmts.stmt if Meta.isexpr(s, (:call, :invoke))]

@testset "$(call[1]) keeps its primitive" for (kept, type, call...) in [
    (Primitives.constant, Int, Primitives.result_constant, 1.0),
    (Primitives.constant, Int, Primitives.result_unused, 1.0),
    (Primitives.second, Float64, Primitives.some_constant, 1), (Primitives.second, Float64, Primitives.partly_known, 1),
    (Primitives.constant, Int, Primitives.abstract_argument, Any[1.0]),
    (Primitives.constant, Int, Primitives.union_argument, false),
    (Primitives.second, Float64, Primitives.through_invoke, 1.0),
    (Primitives.second, Float64, Primitives.through_splat, (1, 1.0)),
    (Primitives.constant, Int, Primitives.through_promise, 1.0),
    (Primitives.relay, Nothing, Primitives.through_relay, 1.0), (Base.mul_int, Int, Primitives.builtin, 2, 3),
]
    ir, _ = compiled(call...; context = Primitives.CONTEXT)
    @test count(==(kept), callees(ir)) == 1
    @test ir.stmts.type[findfirst(s -> s isa Expr && kept in s.args, ir.stmts.stmt)] === type
    @test run_code(ir, call[2:end]...) === call[1](call[2:end]...)
    @test !(kept in callees(first(compiled(call...))))
end

@testset "a pure call on constants is folded, though it reaches a primitive" begin
    @test callees(first(compiled(Primitives.all_constant; context = Primitives.CONTEXT))) == []
end

@testset "the most specific entry wins" begin
    entry(type) = Tuple{typeof(Policies.marked),type}
    context = Inferry.Context(; primitives = entry.([Real, Bool]), not_primitives = [entry(Integer)])
    @test [keeps_marked(x; context) for x in Any[1.0, 1, true]] == [true, false, true]
end

@testset "an overlaid method is not folded by running the original" begin
    context = Inferry.Context(; method_table = Policies.TABLE)
    @test outcome(Policies.on_constants; context) === 1.5
    @test outcome(Policies.on_constants) === 3
    @test outcome(Policies.on_abstract, Any[1]; context) === 'o'
end

@testset "an overlay table" begin
    context = Inferry.Context(; method_table = Policies.TABLE)
    @test outcome(Policies.user, 1; context) == 1.5
    @test outcome(Policies.user, 1) == 3
    @eval Policies Base.Experimental.@overlay TABLE marked(x::Int) = 2.5
    @test outcome(Policies.user, 1; context) == 3.5
end

@testset "limits and process options" begin
    @test keeps_marked(1; context = Inferry.Context(; inline = false))
    @test Inferry.return_types(Policies.open_call, (Vector{Any},)) == [Int]
    context = Inferry.Context(; max_methods = 1)
    @test Inferry.return_types(Policies.open_call, (Vector{Any},); context) == [Any]
    code_with(check_bounds) = first(compiled(Policies.indexed, [1]; context = Inferry.Context(; check_bounds)))
    @test length(code_with(:no).stmts) < length(code_with(:yes).stmts)
end

@testset "bad options" begin
    @test_throws "sin is not a signature" Inferry.Context(; primitives = [sin])
    @test_throws "max_methods is -1" Inferry.Context(; max_methods = -1)
    @test_throws "check_bounds must be" Inferry.Context(; check_bounds = :maybe)
end
