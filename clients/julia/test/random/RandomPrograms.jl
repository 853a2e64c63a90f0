"""
Holds Inferry's code for random programs, as Julia runs it, against Julia's interpreter. A seed gives one program.
"""
module RandomPrograms

using Inferry, Random

include("library.jl")
using .Library

# The harness meets new types all the time, and is not what is tested.
Base.Experimental.@compiler_options optimize = 0

include("generator.jl")
include("comparison.jl")
include("shrinking.jl")

"How many programs share a sync and a request."
const BATCH = 50

"Reports each program that goes wrong, of which the first `shrunk` are made smaller. Returns their seeds."
function check(seeds::UnitRange{Int}; io::IO = stdout, shrunk::Int = 2)
    wrong = Int[]
    for batch in Iterators.partition(seeds, BATCH)
        for (program, fault) in sort!(collect(faults_of(map(Program, batch))); by = it -> it.first.seed)
            println(io, "WRONG seed ", program.seed, ": ", fault)
            if length(push!(wrong, program.seed)) <= shrunk
                program, fault = shrink(fault_of, program, fault)
                println(io, "It shrinks to:\n", program, "# ", replace(fault, "\n" => "\n# "))
            end
        end
    end
    return wrong
end

end
