# Every program gives what Julia gives when Inferry's code for it is run, and the corpus keeps its precision.

function compare(folder::String, bars::Cmd = ``)
    script, report = joinpath(REPOSITORY, "bench", "compare.jl"), IOBuffer()
    passed = success(pipeline(`$(julia_command()) $script $bars $folder`; stdout = report, stderr))
    lines = split(String(take!(report)), '\n')
    @test isempty(filter(contains("WRONG"), lines))
    passed || foreach(println, lines)
    @test passed
end

compare(joinpath(REPOSITORY, "bench", "corpus"), `--same-type=99 --extra-calls=13`)
compare(joinpath(@__DIR__, "programs"))
