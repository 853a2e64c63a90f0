# Random programs do the same as Inferry compiles them and in Julia's interpreter. `random/run.jl` runs more of them.

include("random/RandomPrograms.jl")

@test RandomPrograms.check(1:300) == []

@testset "a failing program is shrunk" begin
    # Any program that rethrows stands in for one that is miscompiled.
    find_fault(program) = any(code -> RandomPrograms.mentions(code, :rethrow), program.definitions) ? "wrong" : nothing
    size(program) = length(string(program))
    program = first(filter(it -> find_fault(it) !== nothing && size(it) > 3000, RandomPrograms.Program.(1:50)))
    shrunk, _ = RandomPrograms.shrink(find_fault, program, "wrong"; attempts = 5000)
    @test find_fault(shrunk) !== nothing
    @test size(shrunk) < size(program) / 2
end
