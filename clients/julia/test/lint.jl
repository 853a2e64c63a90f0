# Checks the package's source with the standard library alone.

function source_files(folder::String)
    return [joinpath(root, name) for (root, _, names) in walkdir(folder) for name in names if endswith(name, ".jl")]
end

global_references(code::GlobalRef) = [code]
global_references(code::Expr) = mapreduce(global_references, vcat, code.args; init = GlobalRef[])
global_references(_) = GlobalRef[]

@testset "methods are unambiguous and bind their parameters" begin
    @test isempty(detect_ambiguities(Inferry))
    @test isempty(detect_unbound_args(Inferry))
end

@testset "every global is defined" begin
    references = Set{GlobalRef}()
    Base.visit(Core.methodtable) do method
        method.module === Inferry || return
        foreach(statement -> union!(references, global_references(statement)), Base.uncompressed_ast(method).code)
    end
    @test length(references) > 100
    @test isempty(filter(reference -> !isdefined(reference.mod, reference.name), references))
end

@testset "$(relpath(path, PROJECT)) is tidy" for path in source_files(PROJECT)
    @test isempty(filter(line -> length(line) > 120 || occursin(r"\t|\s$", line), readlines(path)))
end

@testset "the numbers are the schema's" begin
    folder = joinpath(REPOSITORY, "proto", "inferry", "v1")
    schema = replace(join(read.(readdir(folder; join = true), String)), r"//.*" => "")
    declared = Dict{String,Dict{Symbol,Int}}()
    for (name, members) in eachmatch(r"^(?:message|enum) (\w+) \{(.*?)^\}"ms, schema)
        name = uppercase(replace(name, r"(?<=[a-z])(?=[A-Z])" => "_"))
        declared[name] = Dict(Symbol(chopprefix(member, name * "_")) => parse(Int, number)
            for (member, number) in eachmatch(r"(\w+) = (\d+)", members))
    end
    declared["KIND"] = declared["TERM_KIND"]
    tables = filter(name -> isdefined(Inferry, Symbol(name)), keys(declared))
    @test length(tables) > 25
    for name in tables
        @test isempty(setdiff(collect(pairs(getglobal(Inferry, Symbol(name)))), declared[name]))
    end
end

@testset "the foreign calls are those that the server asks for" begin
    source = read(joinpath(REPOSITORY, "ir", "src", "interpret", "foreign.rs"), String)
    list = match(r"const CLIENT_FOREIGN_CALLS[^;]*"s, source).match
    @test Set(Symbol(name) for (name,) in eachmatch(r"\"(\w+)\"", list)) == keys(Inferry.FOREIGN_CALLS)
end
