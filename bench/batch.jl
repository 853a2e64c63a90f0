# batch.jl SEED: prints the seconds for a batch of 2,000 signatures of the system image, and for the same batch again.

push!(LOAD_PATH, "@stdlib")
using Inferry, Random

include("signatures.jl")

function main(seed::Int)
    signatures = first(shuffle!(Xoshiro(seed), image_signatures()), 2000)
    Inferry.code_ircode_batch(Any[Tuple{typeof(identity),Nothing}])
    for _ in 1:2
        GC.gc()
        println(@elapsed results = Inferry.code_ircode_batch(signatures))
        all(result -> result isa Vector, results) || error("a signature was refused")
    end
end

main(parse(Int, only(ARGS)))
