# The cache cannot be observed: order, threads and what is cached change no byte of a reply.

using Random: Xoshiro, shuffle

module Recursive

even(n) = n == 0 || odd(n - 1)
odd(n) = n != 0 && even(n - 1)
nest(x, n) = n == 0 ? x : wrap(x, n - 1)
wrap(x, n) = nest((x,), n)
climb(::Val{N}, more) where {N} = more ? climb(Val(N + 1), more) : N
ping(x) = x isa Int ? pong(1.0) : x
pong(x) = rand(Bool) ? ping(1) : ping((x,))

const SIGNATURES = Any[
    Tuple{typeof(even),Int}, Tuple{typeof(odd),Int}, Tuple{typeof(odd),Any}, Tuple{typeof(nest),Int,Int},
    Tuple{typeof(wrap),Int,Int}, Tuple{typeof(nest),Tuple{Int},Int}, Tuple{typeof(climb),Val{0},Bool},
    Tuple{typeof(climb),Val{7},Bool}, Tuple{typeof(ping),Int}, Tuple{typeof(pong),Float64},
    Tuple{typeof(Base.JuliaSyntax.parse_eq),Base.JuliaSyntax.ParseState},
    Tuple{typeof(Base.JuliaSyntax.parse_where),Base.JuliaSyntax.ParseState,typeof(Base.JuliaSyntax.parse_call)},
    Tuple{typeof(show),IOBuffer,Type}, Tuple{typeof(Base.show_unquoted),IOBuffer,Expr,Int,Int,Int},
    Tuple{typeof(typejoin),Any,Any}, Tuple{typeof(deepcopy),Vector{Any}}, Tuple{typeof(sort!),Vector{String}},
]

end

"Concrete signatures that Base was compiled for."
function image_signatures(count::Int)
    signatures = Any[]
    Base.visit(Core.methodtable) do method
        method.module === Base && isdefined(method, :source) || return
        for instance in Base.specializations(method)
            Inferry.in_image(instance) && isdispatchtuple(instance.specTypes) && push!(signatures, instance.specTypes)
        end
    end
    return first(shuffle(Xoshiro(1), sort!(signatures; by = objectid)), count)
end

"The encoded code of each instance in the reply for a signature that has been compiled."
function code_bytes(signature)
    query = Inferry.Query(signature, nothing, Base.get_world_counter(), Inferry.OUTPUT.CODE)
    (; session, message) = Inferry.prepare(query, Inferry.COMPILE_REQUEST) do out, encoder
        Inferry.put_signature!(out, Inferry.COMPILE_REQUEST.signature, encoder, signature)
    end
    reply = Inferry.post(session.server, "/v1/compile", message)
    instances = Inferry.contents(reply, Inferry.COMPILE_RESPONSE.instances)
    return [Inferry.text(Inferry.content(instance, Inferry.INSTANCE.code)) for instance in instances]
end

mktempdir() do folder
    signatures, random = [Recursive.SIGNATURES; image_signatures(300)], Xoshiro(2)
    one_by_one(signatures) = foreach(Inferry.code_ircode_by_type, signatures)
    function replies(compile, database)
        with_server(; folder = database) do _
            compile(shuffle(random, signatures))
            return IdDict(signature => code_bytes(signature) for signature in signatures)
        end
    end
    synced = mkdir(joinpath(folder, "synced"))
    with_server(_ -> Inferry.sync(); folder = synced)
    empty, other, half = (cp(synced, joinpath(folder, name)) for name in ("empty", "other", "half"))
    expected = replies(one_by_one, empty)
    @test all(!isempty, values(expected))
    differing(found) = [signature for signature in signatures if found[signature] != expected[signature]]

    @test differing(replies(Inferry.code_ircode_batch, other)) == []
    @test differing(replies(Inferry.code_ircode_batch, empty)) == []
    # The restart keeps half of the entries, and drops every callee.
    with_server(_ -> Inferry.code_ircode_batch(signatures[1:2:end]); folder = half)
    @test differing(replies(one_by_one, half)) == []
end
