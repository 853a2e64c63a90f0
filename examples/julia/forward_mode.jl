"""
A forward-mode differentiator. Inferry inlines a function down to a few primitives, and this runs the code that comes
back with a tangent beside each value. It handles loops, tuples, structs and arrays, but not `try`.
"""
module ForwardMode

using Inferry
using Core: Argument, GotoIfNot, GotoNode, MethodInstance, PhiNode, PiNode, ReturnNode, SSAValue

"The tangent of a `Float64` is one too, that of a tuple or struct is a tuple, and anything else has `nothing`."
struct Dual
    value::Any
    tangent::Any
end

"Each primitive's partial derivatives."
const RULES = IdDict{Any,Function}(
    Tuple{typeof(+),Float64,Float64} => (x, y) -> (1.0, 1.0),
    Tuple{typeof(-),Float64,Float64} => (x, y) -> (1.0, -1.0),
    Tuple{typeof(*),Float64,Float64} => (x, y) -> (y, x),
    Tuple{typeof(/),Float64,Float64} => (x, y) -> (1 / y, -x / y^2),
    Tuple{typeof(-),Float64} => x -> (-1.0,),
    Tuple{typeof(^),Float64,Int} => (x, n) -> (n * x^(n - 1), 0.0),
    Tuple{typeof(sqrt),Float64} => x -> (0.5 / sqrt(x),),
    Tuple{typeof(exp),Float64} => x -> (exp(x),),
    Tuple{typeof(log),Float64} => x -> (1 / x,),
    Tuple{typeof(sin),Float64} => x -> (cos(x),),
    Tuple{typeof(cos),Float64} => x -> (-sin(x),),
)

const CONTEXT = Inferry.Context(; primitives = collect(keys(RULES)))

"The state of one derivative: the code in use, and the tangents of array elements by their memory and offset."
struct Tape
    code::IdDict{Any,Base.Compiler.IRCode}
    elements::IdDict{Any,Any}
end

"The derivative of `f` at `x`."
function derivative(f::Function, x::Float64)::Float64
    result = call(Tape(IdDict(), IdDict()), Dual[Dual(f, nothing), Dual(x, 1.0)], nothing)
    return something(result.tangent, 0.0)
end

function call(tape::Tape, duals::Vector{Dual}, instance::Union{MethodInstance,Nothing})::Dual
    f, arguments... = Any[dual.value for dual in duals]
    f isa Core.Builtin && return Dual(f(arguments...), builtin_tangent(tape, f, duals[2:end]))
    signature = Tuple{Core.Typeof(f),map(Core.Typeof, arguments)...}
    if haskey(RULES, signature)
        terms = map((partial, dual) -> partial * something(dual.tangent, 0.0), RULES[signature](arguments...), duals[2:end])
        return Dual(f(arguments...), sum(terms))
    end
    target = something(instance, signature)
    method = instance === nothing ? which(signature) : instance.def
    ir = get!(() -> first(only(Inferry.code_ircode_by_type(target; context = CONTEXT))), tape.code, target)
    method.isva || return execute(tape, ir, duals)
    rest = call(tape, [Dual(tuple, nothing); duals[method.nargs:end]], nothing)
    return execute(tape, ir, [duals[1:method.nargs-1]; rest])
end

function builtin_tangent(tape::Tape, f::Core.Builtin, duals::Vector{Dual})::Any
    place(reference::Dual) = (reference.value.mem, Core.memoryrefoffset(reference.value))
    f === tuple && return Tuple(dual.tangent for dual in duals)
    f === Core.ifelse && return duals[duals[1].value ? 2 : 3].tangent
    f === typeassert && return duals[1].tangent
    f === Core.memoryrefget && return get(tape.elements, place(duals[1]), nothing)
    f === Core.memoryrefset! && return tape.elements[place(duals[1])] = duals[2].tangent
    if f === getfield && duals[1].tangent !== nothing
        object, name = duals[1].value, duals[2].value
        return duals[1].tangent[name isa Symbol ? Base.fieldindex(typeof(object), name) : name]
    end
    is_test = f isa Union{typeof(===),typeof(isa),typeof(typeof)} || endswith(string(f), r"(eq|ne|lt|le)_float")
    is_test || all(dual -> !(dual.tangent isa Float64), duals) || error("no rule covers $f")
    return nothing
end

function execute(tape::Tape, ir::Base.Compiler.IRCode, arguments::Vector{Dual})::Dual
    results = fill(Dual(nothing, nothing), length(ir.stmts))
    read(operand::Any, results::Vector{Dual} = results)::Dual =
        operand isa SSAValue ? results[operand.id] : operand isa Argument ? arguments[operand.n] :
        Dual(operand isa Union{QuoteNode,GlobalRef} ? eval(operand) : operand, nothing)
    block, from = 1, 0
    while true
        # Phis read their values in parallel.
        before, next = copy(results), block + 1
        for at in ir.cfg.blocks[block].stmts
            statement = ir.stmts.stmt[at]
            statement isa ReturnNode && return read(statement.val)
            statement isa GotoNode && (next = statement.label)
            statement isa GotoIfNot && !read(statement.cond).value && (next = statement.dest)
            statement isa PiNode && (results[at] = read(statement.val))
            statement isa PhiNode && from in statement.edges &&
                (results[at] = read(statement.values[findfirst(==(from), statement.edges)], before))
            statement isa Expr && (results[at] = expression(tape, statement.head, Dual[read(it) for it in statement.args]))
        end
        block, from = next, block
    end
end

function expression(tape::Tape, head::Symbol, duals::Vector{Dual})::Dual
    head === :call && return call(tape, duals, nothing)
    head === :invoke && return call(tape, duals[2:end], duals[1].value)
    head in (:boundscheck, :loopinfo) && return Dual(true, nothing)
    head === :new || error("no rule covers $head")
    value = eval(Expr(:new, (QuoteNode(dual.value) for dual in duals)...))
    return Dual(value, ismutable(value) ? nothing : Tuple(dual.tangent for dual in duals[2:end]))
end

end
