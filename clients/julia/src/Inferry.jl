"""
The Julia client of the Inferry compile service. It exports the process's definitions, asks the server for typed and
inlined code, and rebuilds the reply as `IRCode`. It never runs Julia's own inference or optimiser for an answer.

Start with [`Inferry.code_ircode`](@ref). `INFERRY_URL` names the server, and `INFERRY_TOKEN` is sent as a bearer token.
"""
module Inferry

# Lowered code, `IRCode` and the runtime's tables all change between minor releases.
if (VERSION.major, VERSION.minor) != (1, 12)
    error("Inferry needs Julia 1.12, and this is Julia $VERSION")
end

using Core: CodeInfo, MethodInstance, MethodTable, OpaqueClosure, SimpleVector, TypeMapEntry, TypeName
using Core: Argument, EnterNode, GotoIfNot, GotoNode, NewvarNode, PhiCNode, PhiNode, PiNode, ReturnNode
using Core: SSAValue, SlotNumber, UpsilonNode
using LibCURL_jll: libcurl
using NetworkOptions: NetworkOptions

const CC = Base.Compiler

"""
A failure that the server reported, or a failure to reach it. `reason` is for programs: one of the server's reasons,
`"UNREACHABLE"`, or `"BAD_REPLY"`.
"""
struct InferryError <: Exception
    reason::String
    message::String
end

Base.showerror(io::IO, err::InferryError) = print(io, "InferryError: ", err.message)

bad_reply(problem::String) = throw(InferryError("BAD_REPLY", "the server's reply $problem"))

shown(@nospecialize(value)) = invokelatest(repr, value)::String

include("wire/protobuf.jl")
include("wire/schema.jl")
include("wire/curl.jl")
include("wire/waiting.jl")
include("wire/http.jl")
include("wire/server.jl")
include("runtime.jl")
include("names.jl")
include("export/terms.jl")
include("export/bodies.jl")
include("export/definitions.jl")
include("export/types.jl")
include("export/signatures.jl")
include("export/ranking.jl")
include("export/images.jl")
include("export/changes.jl")
include("context.jl")
include("session.jl")
include("rebuild/terms.jl")
include("rebuild/ircode.jl")
include("rebuild/locations.jl")
include("rebuild/coercion.jl")
include("generated.jl")
include("needs.jl")
include("compile.jl")
include("batch.jl")
include("findings.jl")
include("api.jl")
include("precompile.jl")

end
