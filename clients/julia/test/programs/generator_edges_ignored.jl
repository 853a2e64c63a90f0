module GeneratorEdgesIgnored
# A generator that takes the world and sets `edges` must run again when an edge is invalidated.
target(x) = x + 1
function generator(world, source, self, f, x)
    instance = Base.specialize_method(Base._which(Tuple{f,x}; world))
    code = Base.uncompressed_ir(instance.def)
    literal = only(a for s in code.code if Meta.isexpr(s, :call) for a in s.args if a isa Int)
    stub = Core.GeneratedFunctionStub(identity, Core.svec(:literal_of, :f, :x), Core.svec())
    body = stub(world, source, :(return $literal))
    body isa Core.CodeInfo || (body = Base.generated_body_to_codeinfo(body, @__MODULE__, false))
    body.edges = Core.svec(instance)
    body.min_world, body.max_world = instance.def.primary_world, typemax(UInt)
    return body
end
@eval literal_of(f, x) = ($(Expr(:meta, :generated_only)); $(Expr(:meta, :generated, generator)))
entry(x) = literal_of(target, x)
edits() = Any[:(target(x) = x + 2)]
calls() = Any[(entry, 1)]
end
