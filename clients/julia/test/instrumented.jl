"""
Runs Inferry's code one statement at a time, callees included, and checks all that the code claims: the type of each
argument, value and result, and that nothing flagged nothrow throws. Compiled code would trust those claims instead.
"""
module Instrumented

using Inferry
using Core: Argument, EnterNode, GotoIfNot, GotoNode, MethodInstance, PhiCNode, PhiNode, PiNode, ReturnNode, SSAValue
using Core: UpsilonNode

const CC = Base.Compiler

# After so many calls an instance runs natively, which keeps hot callees from taking all the time.
const MOST_RUNS = 12

mutable struct Instance
    const ir::CC.IRCode
    const type::Any
    const signature::Any
    runs::Int
end

Base.@kwdef mutable struct Monitor
    const context::Inferry.Context = Inferry.Context()
    const instances::IdDict{MethodInstance,Union{Instance,Nothing}} = IdDict{MethodInstance,Union{Instance,Nothing}}()
    # The exceptions being handled, innermost last.
    const exceptions::Vector{Any} = []
    const violations::Vector{String} = String[]
    values_checked::Int = 0
end

struct Frame
    monitor::Monitor
    instance::Instance
    arguments::Vector{Any}
    values::Vector{Any}
    # The `EnterNode`s of the open regions.
    regions::Vector{Int}
    # When each `UpsilonNode` last ran.
    times::Vector{Int}
end

struct Undefined end

@nospecialize

function violation(frame::Frame, at::Int, problem::String)
    statement = at == 0 ? "" : " at %$at = $(frame.instance.ir.stmts.stmt[at])"
    push!(frame.monitor.violations, "$problem$statement in $(frame.instance.signature)")
end

function check(frame::Frame, at::Int, value, type)
    frame.monitor.values_checked += 1
    value isa Undefined || value isa CC.widenconst(type) || violation(frame, at, "a $(typeof(value)) is typed $type")
    return value
end

function load(monitor::Monitor, method_instance::MethodInstance)
    ir, type = only(Inferry.code_ircode_by_type(method_instance; monitor.context))
    ir isa CC.IRCode || return nothing
    CC.verify_ir(ir)
    # Only native code can set a scope or make an opaque closure.
    is_native(statement) =
        statement isa EnterNode && isdefined(statement, :scope) ||
        Meta.isexpr(statement, (:new_opaque_closure, :cfunction))
    is_open = any(parameter -> !(parameter.typ isa Core.Const), ir.sptypes)
    return is_open || any(is_native, ir.stmts.stmt) ? nothing : Instance(ir, type, method_instance.specTypes, 0)
end

"Calls `call[1]` on the rest."
function dispatch(monitor::Monitor, call::Vector{Any})
    call[1] isa Union{Core.Builtin,Core.OpaqueClosure} && return call[1](call[2:end]...)
    signature = Tuple{map(Core.Typeof, call)...}
    match = Base.has_free_typevars(signature) ? nothing : Base._which(signature; raise = false)
    return match === nothing ? call[1](call[2:end]...) : run_instance(monitor, CC.specialize_method(match), call)
end

function run_instance(monitor::Monitor, method_instance::MethodInstance, call::Vector{Any})
    method = method_instance.def::Method
    call[1] === rethrow && throw(length(call) == 1 ? monitor.exceptions[end] : call[2])
    instance = get!(() -> load(monitor, method_instance), monitor.instances, method_instance)
    if instance === nothing || (instance.runs += 1) > MOST_RUNS
        return invoke(call[1], method, call[2:end]...)
    end
    arguments = method.isva ? push!(call[1:method.nargs-1], Core.tuple(call[method.nargs:end]...)) : call
    return run_checked(monitor, instance, arguments)
end

function run_checked(monitor::Monitor, instance::Instance, arguments::Vector{Any})
    count = length(instance.ir.stmts)
    frame = Frame(monitor, instance, arguments, fill!(Vector{Any}(undef, count), Undefined()), Int[], zeros(Int, count))
    foreach(at -> check(frame, 0, arguments[at], instance.ir.argtypes[at]), eachindex(arguments))
    return check(frame, 0, run_frame(frame), instance.type)
end

function run_frame(frame::Frame)
    (; ir), (; exceptions) = frame.instance, frame.monitor
    block, from, at = 1, 0, 0
    while true
        try
            range = ir.cfg.blocks[block].stmts
            before = ir.stmts.stmt[first(range)] isa PhiNode ? copy(frame.values) : frame.values
            next = block + 1
            for outer at in range
                statement = ir.stmts.stmt[at]
                if statement isa ReturnNode
                    isdefined(statement, :val) || violation(frame, at, "an unreachable statement ran")
                    return operand(frame, statement.val)
                elseif statement isa GotoNode
                    next = statement.label
                elseif statement isa GotoIfNot
                    operand(frame, statement.cond) || (next = statement.dest)
                elseif statement isa EnterNode
                    push!(frame.regions, at)
                    frame.values[at] = length(exceptions)
                else
                    value = statement isa PhiNode ? phi(frame, statement, from, before) : evaluate(frame, at, statement)
                    frame.values[at] = check(frame, at, value, ir.stmts.type[at])
                end
            end
            block, from = next, block
        catch exception
            CC.has_flag(ir[SSAValue(at)], CC.IR_FLAG_NOTHROW) &&
                violation(frame, at, "a statement flagged nothrow threw a $(typeof(exception))")
            isempty(frame.regions) && rethrow()
            region = pop!(frame.regions)
            push!(exceptions, exception)
            block, from = (ir.stmts.stmt[region]::EnterNode).catch_dest, 0
        end
    end
end

function phi(frame::Frame, statement::PhiNode, from::Int, before::Vector{Any})
    edge = findfirst(==(from), statement.edges)
    edge === nothing && return Undefined()
    value = statement.values[edge]
    return value isa SSAValue ? before[value.id] : operand(frame, value)
end

function operand(frame::Frame, value)
    value isa SSAValue && return frame.values[value.id]
    value isa Argument && return frame.arguments[value.n]
    value isa GlobalRef && return getglobal(value.mod, value.name)
    return value isa QuoteNode ? value.value : value
end

function evaluate(frame::Frame, at::Int, statement)
    statement isa PiNode && return operand(frame, statement.val)
    statement isa PhiCNode && return operand(frame, argmax(upsilon -> frame.times[upsilon.id], statement.values))
    if statement isa UpsilonNode
        frame.times[at] = maximum(frame.times) + 1
        return isdefined(statement, :val) ? operand(frame, statement.val) : Undefined()
    end
    statement isa Expr || return operand(frame, statement)
    (; head, args), monitor = statement, frame.monitor
    head in (:gc_preserve_begin, :gc_preserve_end, :loopinfo, :meta) && return nothing
    head === :boundscheck && return true
    head === :the_exception && return monitor.exceptions[end]
    head === :isdefined && return isdefinedglobal(args[1].mod, args[1].name)
    values = Any[operand(frame, argument) for argument in args]
    callee = head === :call ? values[1] : nothing
    is_syntax = callee === Core.Intrinsics.llvmcall || callee === Core.Intrinsics.cglobal && get(args, 2, 0) isa Expr
    if head === :foreigncall || is_syntax
        return invokelatest(compiled(statement), values...)
    end
    head === :call && return dispatch(monitor, values)
    head === :invoke && return run_instance(monitor, values[1], values[2:end])
    head === :invoke_modify && return dispatch(monitor, values[2:end])
    head === :new &&
        return @ccall jl_new_structv(values[1]::Any, values[2:end]::Ptr{Any}, (length(args) - 1)::UInt32)::Any
    head === :splatnew && return @ccall jl_new_structt(values[1]::Any, values[2]::Any)::Any
    head === :copyast && return Base.copy_exprs(values[1])
    head === :throw_undef_if_not && return values[2] ? nothing : throw(UndefVarError(values[1], :local))
    head === :leave ? resize!(frame.regions, length(frame.regions) - length(args)) :
        head === :pop_exception ? resize!(monitor.exceptions, values[1]) : violation(frame, at, "an unknown statement")
    return nothing
end

const COMPILED = Dict{Expr,Any}()

"A function that runs a statement which only code generation can, given the values of all its operands."
function compiled(statement::Expr)
    names = [Symbol(:operand, at) for at in eachindex(statement.args)]
    body = Expr(statement.head)
    body.args = Any[value isa Union{SSAValue,Argument} ? name : value for (name, value) in zip(names, statement.args)]
    return get!(() -> Core.eval(Instrumented, :(($(names...),) -> $body)), COMPILED, body)
end

end
