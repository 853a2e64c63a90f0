# The shape of the results, and that what they name is this process's own objects.

module Programs

const INNER_LINE = @__LINE__() + 1
inner(x) = x * x
outer(x) = inner(x) + 1
@noinline kept(x) = println(devnull, x)
caller(x) = kept(x)
several(::Int) = 1
several(::Char) = 2.0
element(::Vector{T}) where {T<:Real} = T

struct Settings
    name::Symbol
    weights::Vector{Float64}
end
const SETTINGS = Settings(:a, [1.0])
const CELL = Ref(0)
const ADDRESS = Ptr{Cvoid}(8)
primitive type Wide 256 end
const WIDE = reinterpret(Wide, (UInt128(1), UInt128(2)))
constants() = (SETTINGS, SETTINGS.weights, CELL, ADDRESS, Val(ADDRESS), WIDE, :name, Programs, Vector, "a", -0.0)
@eval literal() = $(Int[])
quoted() = :(a + b)

@generated unrolled(t::NTuple{N,Int}) where {N} = :(+($((:(t[$i]) for i in 1:N)...)))
@generated nested(t) = :(unrolled(t) + 1)
@generated broken(x) = error("no body")
calls_broken(x) = broken(x)

Base.@assume_effects :foldable capital(c) = uppercase(c)
asks_client() = Val(capital('ж'))

const LIBRARY = "libjulia"
foreign(text) = ccall(:strlen, Csize_t, (Cstring,), text)
lazy_library() = ccall((:jl_ver_major, LIBRARY), Cint, ())
templated(::Type{T}, n) where {T} = length(ccall(:jl_alloc_genericmemory, Memory{T}, (Any, Csize_t), Memory{T}, n))
closure(x) = (Base.Experimental.@opaque y -> x + y)(2)

function vectorised(xs)
    total = 0
    @simd for x in xs
        total += x
    end
    return total
end

end

@testset "results are shaped as Base's" begin
    results = Inferry.code_ircode(Programs.outer, (Int,))
    @test results isa Vector{Any}
    @test only(results) isa Pair{CC.IRCode,DataType}
    ir, type = only(results)
    @test type === Int
    @test ir.argtypes == first(only(Base.code_ircode(Programs.outer, (Int,)))).argtypes
    @test Base.get_world_counter() in ir.valid_worlds
    @test run_code(ir, 3) == 10
    @test Set(last.(Inferry.code_ircode(Programs.several, (Any,)))) == Set([Int, Float64])
    @test Set(Inferry.return_types(Programs.several, (Any,))) == Set([Int, Float64])
    @test Inferry.code_ircode(Programs.several, (String,)) == Base.code_ircode(Programs.several, (String,)) == []
    @test Inferry.code_ircode(Programs.broken, (Int,)) == [only(methods(Programs.broken)) => Any]
    @test_throws "Int64 is not a signature" Inferry.code_ircode_by_type(Int)
end

@testset "each result is fresh" begin
    ir, _ = compiled(Programs.outer, 3)
    foreach(statement -> statement isa Expr && empty!(statement.args), ir.stmts.stmt)
    @test outcome(Programs.outer, 3) == 10
end

@testset "static parameters" begin
    @test only(first(compiled(Programs.element, [1])).sptypes) === CC.VarState(Core.Const(Int), false)
    open = only(first(only(Inferry.code_ircode(Programs.element, (Vector{<:Real},)))).sptypes)
    @test open.typ == Type{<:Real}
end

@testset "an invoke holds a live instance, which can be compiled" begin
    ir, _ = compiled(Programs.caller, 1)
    instance = only(statement.args[1] for statement in ir.stmts.stmt if Meta.isexpr(statement, :invoke))
    @test instance === Base.method_instance(Programs.kept, (Int,))
    @test last(only(Inferry.code_ircode_by_type(instance))) === Nothing
end

@testset "locations run through inlined calls" begin
    ir, _ = compiled(Programs.outer, 3)
    product = findfirst(s -> Meta.isexpr(s, :call) && s.args[1] === Core.Intrinsics.mul_int, ir.stmts.stmt)
    line = Programs.INNER_LINE
    @test scopes(ir, product) == [(:outer, line + 1), (:inner, line), (:*, which(*, (Int, Int)).line)]
    @test occursin("mul_int", sprint(show, ir))
end

@testset "constants are the process's own" begin
    @test outcome(Programs.constants) === Programs.constants()
    @test outcome(Programs.literal) === Programs.literal()
    @test outcome(Programs.quoted) == :(a + b)
end

@testset "generated functions" begin
    @test last(compiled(Programs.nested, (1, 2, 3))) === Int
    @test outcome(Programs.nested, (1, 2, 3)) == 7
    @test_throws "no body" outcome(Programs.calls_broken, 1)
end

@testset "a fold that needs a foreign call" begin
    @test Inferry.return_types(Programs.asks_client, ()) == [Val{'Ж'}]
end

@testset "expressions that the server does not read" begin
    @test outcome(Programs.foreign, "four") == 4
    @test outcome(Programs.lazy_library) == 1
    @test outcome(Programs.templated, Float32, 3) == 3
    @test outcome(Programs.closure, 1) == 3
    @test outcome(Programs.vectorised, [1, 2, 3]) == 6
    @test outcome(Base.GMP.bits_per_limb) == Base.GMP.bits_per_limb()
end

@testset "a batch" begin
    calls = [(Programs.outer, 1.0), (Programs.several, "none"), (Programs.nested, (1, 2)), (Programs.broken, 1)]
    progress = IOBuffer()
    outcomes = Inferry.code_ircode_batch(map(signature_of, calls); progress)
    @test map(results -> last.(results), outcomes) == [[Float64], [], [Int], [Any]]
    @test run_code(first(only(outcomes[3])), (1, 2)) == 4
    @test endswith(String(take!(progress)), "] 4/4\n")
    @test Inferry.code_ircode_batch([]) == []
end
