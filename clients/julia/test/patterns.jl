# Checks, queries and rules on real Julia code.

corpus_path(parts...) = joinpath(REPOSITORY, "bench", "corpus", parts...)

"All that is found for the calls of a corpus program."
function checked(parts...; options...)
    calls = invokelatest(invokelatest(getglobal, Base.include(Module(), corpus_path(parts...)), :calls))
    return [found for (f, arguments...) in calls for found in Inferry.check(f, map(Core.Typeof, arguments); options...)]
end

@testset "dynamic calls are found where they are written, and only there" begin
    found = checked("base", "calculator.jl"; deny = [:dynamic_dispatch])
    lines = readlines(corpus_path("base", "calculator.jl"))
    own = unique(finding.line for finding in found if endswith(finding.file, "calculator.jl"))
    @test findfirst(startswith("value(node::Vector)"), lines) in own
    @test all(line -> occursin("value(", lines[line]), own)
    @test all(finding -> startswith(first(finding.chain).name, "calculate("), found)
    @test isempty(checked("core", "nbody.jl"))
    @test isempty(checked("core", "sorting.jl"))
    @test !isempty(checked("core", "nbody.jl"; deny = [:allocation]))
end

@noinline misspelt(x) = length(x, x)
calls_misspelt(x) = x > 0 ? misspelt(x) : 0
halved(x) = x > 0 ? x ÷ 2 : x / 2
complains(x) = x > 0 ? x : error(Base.inferencebarrier(x) + 1)

@testset "conditions" begin
    @test only(Inferry.check(calls_misspelt, (Int,))).message == "no method matches `length(Int64, Int64)`"
    @test first(Inferry.check(halved, (Int,); deny = [:abstract_result])).test == "abstract_result"
    @test isempty(Inferry.check(complains, (Int,)))
    @test !isempty(Inferry.check(complains, (Int,); throwing = true))
    @test !isempty(Inferry.check(x -> [x], (Int,); deny = [:allocation]))
    @test isempty(Inferry.check(x -> (x, 2x), (Int,); deny = [:allocation]))
    context = Inferry.Context(; primitives = [Tuple{typeof(sin),Float64}])
    found = Inferry.check(x -> sin(x) + cos(x), (Float64,); deny = [:non_primitive], context)
    @test startswith(first(found).message, "`cos(Float64)`") && !any(it -> occursin("`sin(", it.message), found)
    @test_throws "neither a pattern" Inferry.check(halved, (Int,); deny = [:slowness])
end

@testset "a query gives bindings and places" begin
    finding = only(Inferry.query("mul_float(%x, %x)", x -> x * x + 2x, (Float64,)))
    @test finding.bindings == [:x => "%arg1::Float64"]
    @test (first(finding.chain).line, last(finding.chain).name) == (@__LINE__() - 2, "*")
    @test length(Inferry.check(halved, (Int,); deny = ["checked_sdiv_int(%_...)"])) == 1
    @test_throws "`nowhere` is not defined" Inferry.query("nowhere(%x)", halved, (Int,))
end

polynomial(x, cs) = foldl((sum, c) -> sum * x + c, cs)

@testset "rules keep results, also for types whose `muladd` is a multiply and an add" begin
    context = Inferry.Context(; rules = ["(%a * %b) + %c => muladd(%a, %b, %c)"])
    for x in (2, 2.0, 2 // 3, 2.0 + im)
        @test outcome(polynomial, x, [1, 2, 3]; context) == polynomial(x, [1, 2, 3])
        @test outcome(muladd, x, x, x; context) == muladd(x, x, x)
    end
end

weight(x) = 1
@noinline weighed_apart(x) = weight(x) + x
weighed(x) = (weight(x) + 1, weighed_apart(x) + 1)

@testset "a rule that changes a type is safe around native callees" begin
    @test outcome(weighed, 0; context = Inferry.Context(; rules = ["weight(%x) => 0.5"])) === (1.5, 2)
end
