# What holds between processes: exports are made once and are the same, and nothing is left to compile.

@testset "an image's export does not depend on the process" begin
    digests = """
        images = Inferry.Images()
        print([hash(Inferry.export_image(images, top)) for top in (images.tops[1], Dates)])
        """
    busy = "using Printf, Dates; Base.sin(::Symbol) = 1; Base.isdefined(Base, :nowhere); @eval Dates extra() = 1\n"
    @test in_new_process("using Dates\n" * digests) == in_new_process(busy * digests)
end

@testset "generated names do not depend on what was defined first" begin
    program = """
        scaled(xs::AbstractVector{<:Real}; by = 2) = (total = 0; @simd(for x in xs; total += by * x; end); total)
        @eval const \$(gensym(:limit)) = 1
        print(Inferry.sync(), " ", only(Inferry.return_types(scaled, (Vector{Int},))))
        """
    moves_counters = "gensym(); Meta.lower(Main, :(other(::Vector{<:Real}; k = 1) = k)); "
    @test in_new_process(program) == in_new_process(moves_counters * program)
end

@testset "a later process exports no image, and resolves every name" begin
    program = """
        using Dates
        world = Inferry.sync()
        ir, type = only(Inferry.code_ircode(Dates.dayname, (Date,)))
        Base.Compiler.verify_ir(ir)
        ir.argtypes[1] = Tuple{}
        print(world, " ", Core.OpaqueClosure(ir)(Date(2000, 1, 1)))
        """
    first_answer = in_new_process(program)
    @test endswith(first_answer, " Saturday")
    @test in_new_process(program) == first_answer
    # Exporting the system image allocates hundreds of megabytes.
    @test parse(Int, in_new_process("using Dates; print(@allocated Inferry.sync())")) < 20_000_000
end

@testset "packages of the same name, which also replace one method" begin
    mktempdir() do folder
        loads = map(enumerate((Int, Char))) do (index, field)
            uuid, root = "00000000-0000-0000-0000-00000000000$index", mkpath(joinpath(folder, "$index"))
            write(joinpath(root, "Project.toml"), "name = \"Twin\"\nuuid = \"$uuid\"\n")
            write(joinpath(mkpath(joinpath(root, "src")), "Twin.jl"), """
                module Twin
                struct Box; x::$field; end
                Base.sin(::Symbol) = $field(1)
                __init__() = @eval late(box::Box) = box.x
                end
                """)
            "push!(LOAD_PATH, $(repr(root))); Twin$index = Base.require(Base.PkgId(Base.UUID(\"$uuid\"), \"Twin\"))\n"
        end
        report = """
            type(f, argument) = only(Inferry.return_types(f, (argument,)))
            print(type(Twin1.late, Twin1.Box), " ", type(Twin2.late, Twin2.Box), " ", type(sin, Symbol))
            """
        depot = "pushfirst!(DEPOT_PATH, $(repr(folder)))\n"
        @test in_new_process(depot * join(loads, "Inferry.sync()\n") * report) == "Int64 Char Char"
        @test in_new_process(depot * join(reverse(loads)) * report) == "Int64 Char Int64"
    end
end

@testset "many threads, while definitions change" begin
    program = """
        scaled(::Val{N}, x) where {N} = N * x
        tasks = map(1:64) do n
            Threads.@spawn begin
                @eval \$(Symbol(:unrelated, n))() = \$n
                only(Inferry.code_ircode(scaled, (Val{n}, isodd(n) ? Int : Float64)))[2]
            end
        end
        print(fetch.(tasks) == repeat([Int, Float64], 32))
        """
    @test in_new_process(program, `--threads=4`) == "true"
end

@testset "nothing is compiled at run time" begin
    mktemp() do trace, _
        in_new_process("""
            using SparseArrays
            Inferry.sync()
            struct Fresh; x::Int; end
            const CELL = Ref(1)
            work(f::Fresh) = try sum(sort!([f.x, CELL[]])) catch; string(f) end
            Inferry.code_ircode(work, (Fresh,))
            Inferry.return_types(sparse, (Matrix{Float64},))
            Inferry.code_ircode_by_type(Tuple{typeof(parse),Type{Int},String}; context = Inferry.Context())
            Inferry.code_ircode_batch(Any[Tuple{typeof(tryparse),Type{Int},String}])
            """, `--trace-compile=$trace`)
        @test isempty(filter(contains("Inferry"), readlines(trace)))
    end
end
