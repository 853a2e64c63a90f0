# What is compiled once serves other processes and worlds, and a miss can be explained.

using Downloads

function inferred()
    metrics = String(take!(Downloads.download(ENV["INFERRY_URL"] * "/metrics", IOBuffer())))
    return parse(Int, match(r"^inferry_instances_inferred_total (\d+)"m, metrics)[1])
end

"How many instances the server infers for a new process."
function inferred_for(program::String)
    before = inferred()
    in_new_process(program)
    return inferred() - before
end

@testset "the corpus, in another order and after other definitions" begin
    folders = joinpath.(REPOSITORY, "bench", "corpus", ["core", "base", "stdlib"])
    files = [file for folder in folders for file in readdir(folder; join = true)]
    program(files) = """
        for file in $(repr(files)), call in invokelatest(invokelatest(getglobal, include(file), :calls))
            Inferry.code_ircode_by_type(Tuple{map(Core.Typeof, call)...})
        end
        """
    unrelated = "struct Other; x end; other(o::Other; k = 1) = map(y -> y + k, o.x); gensym()\n"
    with_server() do _
        cold = inferred_for(program(files))
        again = inferred_for(unrelated * program(reverse(files)))
        println("the corpus infers $cold instances, and $again in another order")
        @test again < cold / 100
    end
end

@testset "a package that was precompiled in another depot and folder" begin
    program() = let root = mktempdir(), source = mkpath(joinpath(root, "Moved", "src"))
        write(joinpath(source, "Moved.jl"), """
            module Moved
            struct Bag; items::Vector{Int}; end
            total(bag::Bag; by = 2) = sum(x -> by * x, sort(bag.items); init = 0)
            end
            """)
        """
        pushfirst!(DEPOT_PATH, $(repr(root))); push!(LOAD_PATH, $(repr(root))); using Moved
        Inferry.code_ircode(Moved.total, (Moved.Bag,))
        """
    end
    @test inferred_for(program()) > 0
    @test inferred_for(program()) == 0
end

@testset "explanations" begin
    m = Module()
    Core.eval(m, :(@noinline leaf(x) = x + 1; middle(x) = leaf(x); top(x) = middle(x)))
    top, before = invokelatest(getglobal, m, :top), Base.get_world_counter()
    @test only(Inferry.explain(top, (Int,)).steps).verdict === :never_seen
    compiled(top, 1)
    decisions = Inferry.explain(top, (Int,); topic = :inlining)
    @test [step.verdict for step in decisions.steps] == [:caller, :inlined, :not_inlined]
    Core.eval(m, :(@noinline leaf(x) = x + 1.0))
    @test [step.subject for step in Inferry.invalidations(before).steps][end-1:end] == ["middle(Int64)", "top(Int64)"]
    miss = Inferry.explain(top, (Int,))
    @test (first(miss.steps).verdict, last(miss.steps).verdict) == (:outdated, :changed)
    @test occursin("leaf", string(miss))
end
