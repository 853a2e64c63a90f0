# Every program of the corpus gives what Julia gives, when Inferry's code for it is run.

bench = joinpath(REPOSITORY, "bench")
report = IOBuffer()
passed = success(pipeline(`$(julia_command()) $bench/compare.jl $bench/corpus`; stdout = report, stderr))
lines = split(String(take!(report)), '\n')
@test isempty(filter(contains("WRONG"), lines))
@test passed
