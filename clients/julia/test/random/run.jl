# Checks the random programs of some seeds against the server at INFERRY_URL, and shrinks the first that go wrong:
#
#   julia --project=clients/julia clients/julia/test/random/run.jl FIRST LAST [SHRUNK]
#
# Julia never frees a method, so each thousand programs get a process of their own.

push!(LOAD_PATH, "@stdlib")

const PER_PROCESS = 1000

function main(first::Int, last::Int, shrunk::Int = 2)
    if last - first >= PER_PROCESS
        script = `$(Base.julia_cmd()) --project=$(Base.active_project()) $(@__FILE__)`
        passes(seeds) = success(pipeline(`$script $(seeds[1]) $(seeds[end]) $shrunk`; stdout, stderr))
        return all(map(passes, Iterators.partition(first:last, PER_PROCESS)))
    end
    programs = include("RandomPrograms.jl")
    wrong = invokelatest(() -> programs.check(first:last; shrunk))
    println("seeds $first to $last: $(length(wrong)) wrong of $(last - first + 1)")
    return isempty(wrong)
end

exit(main(parse.(Int, ARGS)...) ? 0 : 1)
