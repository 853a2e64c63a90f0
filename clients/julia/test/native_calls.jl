# A call that stays runs as Julia compiles it. What Inferry says of it holds whatever the context makes of its body.

module Native

penalty(x) = 0.0
loss(x) = penalty(x) + x
@noinline wrapped(x) = penalty(x)
through_call(x) = wrapped(x) + x
parts(x) = (0.0, true)
through_field(x) = parts(x)[1] + x
through_branch(x) = parts(x)[2] ? x : 1
through_invoke(x) = invoke(penalty, Tuple{Any}, x) + x
through_splat(x) = penalty((x,)...) + x

Base.Experimental.@MethodTable TABLE
inner(x) = x
Base.Experimental.@overlay TABLE inner(x::Float64) = Float32(x)
refuses(x) = x
Base.Experimental.@overlay TABLE refuses(x::Float64) = error("not on this device")
combine(a, b) = a + b
Base.Experimental.@overlay TABLE combine(a::Int, b::Int) = a * b

marked(x) = inner(x)
@noinline apart(x) = inner(x)
@noinline refusing(x) = refuses(x)
@noinline each(xs) = map(inner, xs)
in_primitive(x) = 2 * marked(x)
in_noinline(x) = 2 * apart(x)
in_thrower(x) = 2 * refusing(x)
in_constant_thrower() = 2 * refusing(1.0)
in_long_splat(xs) = 2 * inner(xs...)
in_map(xs) = each(xs)
inlined(x) = 2 * inner(x)

mutable struct Counter
    @atomic value::Int
end
modify!(counter) = modifyfield!(counter, :value, combine, 5, :sequentially_consistent)

# Julia does not evaluate this loop, so it infers a union where Inferry infers `Int`.
function parity()
    count = 0
    for i in 1:3
        count += i
    end
    return iseven(count)
end
element(x) = parity() ? x : string(x)
struct Wrapper{T}
    items::T
end
@noinline mapped(xs) = map(element, xs)
@noinline held(xs) = (Wrapper(map(element, xs)), length(xs))
through_map(xs) = mapped(xs)
through_wrapper(xs) = held(xs)

end

@testset "$f uses its primitive's result" for f in (
    Native.loss, Native.through_call, Native.through_field, Native.through_branch, Native.through_invoke,
    Native.through_splat,
)
    context = Inferry.Context(; primitives = [Tuple{typeof(Native.penalty),Float64}, Tuple{typeof(Native.parts),Any}])
    ir, _ = compiled(f, 2.0; context)
    call = Core.SSAValue(findfirst(statement -> Meta.isexpr(statement, :invoke), ir.stmts.stmt))
    @test any(statement -> statement isa Expr && call in statement.args, ir.stmts.stmt)
    @test run_code(ir, 2.0) === 2.0
end

const DEVICE = Inferry.Context(; primitives = [Tuple{typeof(Native.marked),Float64}], method_table = Native.TABLE)

@testset "$f is typed for native code too" for (f, arguments...) in (
    (Native.in_primitive, 2.0), (Native.in_noinline, 2.0), (Native.in_thrower, 2.0), (Native.in_constant_thrower,),
    (Native.in_long_splat, [2.0]), (Native.in_map, Float64[]), (Native.in_map, [2.0]),
)
    ir, type = compiled(f, arguments...; context = DEVICE)
    result, expected = run_code(ir, arguments...), f(arguments...)
    @test result == expected && typeof(result) === typeof(expected) && result isa type
end

@testset "an overlay takes effect where it is inlined or invoked" begin
    @test last(compiled(Native.inlined, 2.0; context = DEVICE)) === Float32
    @test outcome(Native.inlined, 2.0; context = DEVICE) === 4.0f0
    @test outcome(Native.modify!, Native.Counter(3); context = DEVICE) == (3 => 15)
    @test outcome(Native.modify!, Native.Counter(3)) == (3 => 8)
end

@testset "Julia's return_type may differ from Inferry's" begin
    @test Base.promote_op(Native.element, Int) !== only(Inferry.return_types(Native.element, (Int,)))
    for xs in (Int[], [1, 2])
        ir, type = compiled(Native.through_map, xs)
        @test run_code(ir, xs) == xs && run_code(ir, xs) isa type
        ir, type = compiled(Native.through_wrapper, xs)
        @test run_code(ir, xs)[1].items == xs && run_code(ir, xs) isa type
    end
end

@testset "a type that Julia refuses is reported" begin
    err = try Inferry.build_data(NamedTuple.body.body.name, Any[(:a, :b), Tuple{Int}]) catch err; err end
    @test err isa Inferry.InferryError && err.reason == "BAD_REPLY" && contains(err.message, "NamedTuple")
end
