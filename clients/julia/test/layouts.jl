# The sizes, offsets, padding and inline storage that the server folds are Julia's.

report = readlines(pipeline(`$(julia_command()) $(joinpath(@__DIR__, "layouts", "check.jl")) 10`; stderr))
@test filter(startswith("WRONG"), report) == []
for (name, least) in ("library" => 10_000, "generated" => 10_000)
    folded, total = parse.(Int, match(r"(\d+) folded of (\d+)", only(filter(startswith(name), report))).captures)
    @test total >= least
    @test folded >= 0.9total
end
