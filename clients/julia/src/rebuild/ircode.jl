# Turns a `Code` message into a fresh `IRCode`. Each instruction becomes one statement, in the same place.

"Julia's statement flag for each of the wire's."
const IR_FLAGS = let flags = (
        CONSISTENT = CC.IR_FLAG_CONSISTENT, EFFECT_FREE = CC.IR_FLAG_EFFECT_FREE, NOTHROW = CC.IR_FLAG_NOTHROW,
        TERMINATES = CC.IR_FLAG_TERMINATES, NO_UB = CC.IR_FLAG_NOUB, NO_RETURN_TYPE_CALL = CC.IR_FLAG_NORTCALL,
        INBOUNDS = CC.IR_FLAG_INBOUNDS, INLINE = CC.IR_FLAG_INLINE, NOINLINE = CC.IR_FLAG_NOINLINE,
    )
    map(name -> get(flags, name, UInt32(0)), keys(FLAG))
end

"The head of the `Expr` that each op becomes, if it becomes one."
const EXPRESSION_HEADS = let heads = Dict(op => head for (head, op) in EXPRESSION_OPS)
    heads[OP.INVOKE] = :invoke
    Union{Symbol,Nothing}[get(heads, op, nothing) for op in OP]
end

"The lists of a `Body`. Those that the message leaves out are empty."
struct Body
    ops::Vector{UInt32}
    operand_counts::Vector{UInt32}
    operands::Vector{UInt32}
    flags::Vector{UInt32}
    types::Vector{UInt32}
    statements::Vector{UInt32}
    sites::Vector{UInt32}
    inlined_calls::Vector{UInt32}
end

Body(message::Span) = Body(map(name -> unpack(content(message, BODY[name])), fieldnames(Body))...)

"An entry of a list that may be empty for all 0."
@inline entry(list::Vector{UInt32}, index::Int) = isempty(list) ? UInt32(0) : list[index]

term_field(decoder::Decoder, message::Span, id::Int) = value(decoder, something(number(message, id), UInt32(0)))

return_type(decoder::Decoder, code::Span) = term_field(decoder, code, CODE.return_type)

"`IRCode => return type`, as in Base."
function rebuild(decoder::Decoder, code::Span)
    instance = term_field(decoder, code, CODE.instance)::MethodInstance
    method, body = instance.def::Method, Body(content(code, CODE.body))
    isempty(body.ops) && bad_reply("has no code")
    OP.LEAVE in body.ops && split_after_leaves!(body)
    # An opaque instruction may mention the static parameters that the signature leaves open.
    method.sig isa UnionAll && append!(decoder.scope, type_variables(method.sig))
    count = length(body.ops)
    statements, types, flags = Vector{Any}(undef, count), Vector{Any}(undef, count), Vector{UInt32}(undef, count)
    start = 1
    for index in 1:count
        op, stop = body.ops[index], start + body.operand_counts[index]
        untyped = isempty(body.types) || is_terminator(op) && op != OP.UNREACHABLE || op == OP.LEAVE
        types[index] = untyped ? Any : op == OP.UNREACHABLE ? Union{} : value(decoder, body.types[index])
        statements[index] = statement(decoder, op, view(body.operands, start:stop-1), types[index])
        flags[index] = translate_flags(IR_FLAGS, entry(body.flags, index))
        start = stop
    end
    debuginfo = debug_info(decoder, instance, body)
    infos = fill!(Vector{CC.CallInfo}(undef, count), CC.NoCallInfo())
    stream = CC.InstructionStream(statements, types, infos, debuginfo.codelocs, flags)
    worlds = CC.WorldRange(decoder.snapshot.counter, decoder.snapshot.counter)
    ir = CC.IRCode(stream, control_flow(body, statements), debuginfo, argument_types(decoder, code), Expr[],
        static_parameters(decoder, code), worlds)
    return result_pair(ir, return_type(decoder, code))
end

# `=>` would be compiled for each kind of type when it is first met.
result_pair(ir::CC.IRCode, @nospecialize(type)) =
    type isa DataType ? Pair{CC.IRCode,DataType}(ir, type) : new_struct(Pair{CC.IRCode,typeof(type)}, Any[ir, type])

function argument_types(decoder::Decoder, code::Span)
    types = Any[]
    for term in unpack(content(code, CODE.argument_types))
        type = value(decoder, term)
        push!(types, type isa DataType && isdefined(type, :instance) ? Core.Const(type.instance) : type)
    end
    return types
end

function static_parameters(decoder::Decoder, code::Span)
    parameters = CC.VarState[]
    for field in code
        field.id == CODE.static_parameters || continue
        message = field.content
        known = number(message, STATIC_PARAMETER.value)
        if known === nothing
            lower = term_field(decoder, message, STATIC_PARAMETER.lower)
            type = bounded_type(lower, term_field(decoder, message, STATIC_PARAMETER.upper))
            push!(parameters, CC.VarState(type, number(message, STATIC_PARAMETER.always_defined) === nothing))
        else
            push!(parameters, CC.VarState(Core.Const(value(decoder, known)), false))
        end
    end
    return parameters
end

"The type of a static parameter with these bounds. With no bounds, it need not be a type at all."
function bounded_type(@nospecialize(lower), @nospecialize(upper))
    (lower === Union{} && upper === Any || Base.has_free_typevars(lower) || Base.has_free_typevars(upper)) && return Any
    variable = Core._typevar(:T, lower, upper)
    return UnionAll(variable, Type{variable})
end

@inline function operand(decoder::Decoder, packed::UInt32)
    kind, index = operand_kind(packed), operand_index(packed)
    kind == OPERAND.RESULT && return SSAValue(index + 1)
    kind == OPERAND.CONSTANT && return literal(decoder, index)
    kind == OPERAND.ARGUMENT && return Argument(index + 1)
    kind == OPERAND.GLOBAL && return value(decoder, index)
    kind == OPERAND.STATIC && return Expr(:static_parameter, index + 1)
    bad_reply("has a slot or a block where a value belongs")
end

block_number(packed::UInt32) = operand_index(packed) + 1

const Operands = typeof(view(UInt32[], 1:0))

function operand_list(decoder::Decoder, operands::Operands, positions::OrdinalRange{Int,Int})
    values = Vector{Any}(undef, length(positions))
    for (index, position) in enumerate(positions)
        values[index] = operand(decoder, operands[position])
    end
    return values
end

@eval new_expression(head::Symbol, arguments::Vector{Any}) = $(Expr(:new, Expr, :head, :arguments))

function statement(decoder::Decoder, op::UInt32, operands::Operands, @nospecialize(type))
    count, head = length(operands), get(EXPRESSION_HEADS, op, nothing)
    head === nothing || return expression(head, operand_list(decoder, operands, 1:count))
    op == OP.GOTO && return GotoNode(block_number(operands[1]))
    op == OP.BRANCH && return GotoIfNot(operand(decoder, operands[1]), block_number(operands[3]))
    op == OP.PHI && return phi(decoder, operands)
    op == OP.RETURN && return ReturnNode(operand(decoder, operands[1]))
    op == OP.UNREACHABLE && return ReturnNode()
    op == OP.COPY && return operand(decoder, operands[1])
    op == OP.PI && return PiNode(operand(decoder, operands[1]), type)
    op == OP.PHI_C && return PhiCNode(operand_list(decoder, operands, 1:count))
    op == OP.UPSILON && return count == 0 ? UpsilonNode() : UpsilonNode(operand(decoder, operands[1]))
    op == OP.OPAQUE && return opaque(operand_list(decoder, operands, 1:count))
    op == OP.ENTER || bad_reply("has an instruction that optimised code cannot have")
    handler = block_number(operands[2])
    return count == 2 ? EnterNode(handler) : EnterNode(handler, operand(decoder, operands[3]))
end

function phi(decoder::Decoder, operands::Operands)
    edges = Int32[block_number(operands[at]) for at in 1:2:length(operands)]
    return PhiNode(edges, operand_list(decoder, operands, 2:2:length(operands)))
end

unquote(@nospecialize(code)) = code isa QuoteNode ? code.value : code

"Julia wants a few of its own expressions spelt in just one way."
@inline function expression(head::Symbol, arguments::Vector{Any})
    if head === :call
        arguments[1] === Core.Intrinsics.cglobal && (arguments[1] = GlobalRef(Core.Intrinsics, :cglobal))
    elseif head === :throw_undef_if_not
        resize!(arguments, 2)[1] = unquote(arguments[1])
    elseif head === :boundscheck
        push!(arguments, true)
    end
    return new_expression(head, arguments)
end

function opaque(arguments::Vector{Any})
    head = unquote(popfirst!(arguments))::Symbol
    if head === :coerce
        return coercion(arguments)
    elseif head === :foreigncall
        arguments[5] = QuoteNode(unquote(arguments[5]))
    elseif head in (:loopinfo, :new_opaque_closure)
        for (index, argument) in pairs(arguments)
            (head === :loopinfo || unquote(argument) isa Method) && (arguments[index] = unquote(argument))
        end
    end
    return new_expression(head, arguments)
end

"In Julia a `:leave` also ends its block."
closes_block(op::UInt32) = is_terminator(op) || op == OP.LEAVE

"Renumbers the blocks as Julia counts them. A jump goes to a block's first part, and a phi's edge comes from its last."
function split_after_leaves!(body::Body)
    firsts, count, at = UInt32[0], UInt32(0), 0
    for op in body.ops
        count += closes_block(op)
        is_terminator(op) && push!(firsts, count)
    end
    for (op, operand_count) in zip(body.ops, body.operand_counts), _ in 1:operand_count
        packed = body.operands[at += 1]
        operand_kind(packed) == OPERAND.BLOCK || continue
        block = block_number(packed)
        body.operands[at] = pack_operand(OPERAND.BLOCK, op == OP.PHI ? firsts[block+1] - 1 : firsts[block])
    end
end

function control_flow(body::Body, statements::Vector{Any})
    blocks = Vector{CC.BasicBlock}(undef, count(closes_block, body.ops))
    starts = Vector{Int}(undef, length(blocks))
    block, start = 0, 1
    for (index, op) in pairs(body.ops)
        closes_block(op) || continue
        block += 1
        target = op == OP.LEAVE ? block + 1 : jump_target(statements[index])
        successors = target == 0 ? Int[] : op in (OP.GOTO, OP.LEAVE) ? Int[target] : Int[target, block+1]
        blocks[block] = CC.BasicBlock(CC.StmtRange(start, index), Int[], successors)
        starts[block] = start = index + 1
    end
    for (from, block) in pairs(blocks), to in block.succs
        push!(blocks[to].preds, from)
        # Julia also gives a handler an edge from outside the function.
        body.ops[block.stmts.stop] == OP.ENTER && to == block.succs[1] && push!(blocks[to].preds, 0)
    end
    return CC.CFG(blocks, resize!(starts, length(blocks) - 1))
end
