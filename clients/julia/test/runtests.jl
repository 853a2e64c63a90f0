# Tests the client against a real server. INFERRY_BIN names the `inferry` binary:
#
#   INFERRY_BIN=target/debug/inferry julia --project=clients/julia clients/julia/test/runtests.jl [FILE...]

using Inferry, Test

include("support.jl")
include("instrumented.jl")

# Subfolders hold the helpers and inputs of these files.
const FILES = setdiff(filter(endswith(".jl"), readdir(@__DIR__)), ["runtests.jl", "support.jl", "instrumented.jl"])

with_server() do server
    @testset "Inferry" verbose = true begin
        @testset "$file" for file in (isempty(ARGS) ? FILES : ARGS)
            include(file)
        end
    end
end
