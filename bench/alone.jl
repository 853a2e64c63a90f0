# alone.jl [--inferry] FOLDER...: compiles the corpus's calls with Julia's own compiler, or with Inferry, and nothing else.

push!(LOAD_PATH, joinpath(@__DIR__, "julia"), "@stdlib")

if "--inferry" in ARGS
    using Inferry
    compile(@nospecialize(signature)) = Inferry.code_ircode_by_type(signature)
else
    using JuliaPeer
    const CACHE = JuliaPeer.Cache()
    compile(@nospecialize(signature)) = JuliaPeer.code_ircode_by_type(CACHE, signature)
end

for folder in filter(isdir, ARGS), file in readdir(folder; join = true)
    for call in invokelatest(invokelatest(getglobal, include(abspath(file)), :calls))
        compile(Tuple{map(Core.Typeof, call)...})
    end
end
