# Turns lowered code into a `Body`: blocks with explicit terminators, whose instructions keep Julia's statement numbers.

# An operand of this kind names a statement. It is replaced at the end, since a phi may name a later one.
const STATEMENT_OPERAND = 7

"The expressions that have an instruction of their own, with their arguments as its operands."
const EXPRESSION_OPS = IdDict{Symbol,Int}(
    :call => OP.CALL, :new => OP.NEW, :splatnew => OP.SPLAT_NEW, :isdefined => OP.IS_DEFINED, :leave => OP.LEAVE,
    :pop_exception => OP.POP_EXCEPTION, :the_exception => OP.CAUGHT, :boundscheck => OP.BOUNDS_CHECK,
    :throw_undef_if_not => OP.CHECK_DEFINED,
)

"The flag for each bit of an `@assume_effects` mask, lowest first. Two of Julia's promises have no flag."
const PROMISE_FLAGS = map(fieldnames(Base.EffectsOverride)) do promise
    flags = (
        consistent = FLAG.CONSISTENT, effect_free = FLAG.EFFECT_FREE, nothrow = FLAG.NOTHROW,
        terminates_globally = FLAG.TERMINATES, terminates_locally = FLAG.TERMINATES_LOCALLY,
        inaccessiblememonly = FLAG.LOCAL_MEMORY, noub = FLAG.NO_UB, consistent_overlay = FLAG.CONSISTENT_OVERLAY,
        nortcall = FLAG.NO_RETURN_TYPE_CALL,
    )
    get(flags, promise, UInt32(0))
end

"The flag for each bit of a lowered statement's `ssaflags`."
const STATEMENT_FLAGS = (FLAG.INBOUNDS, FLAG.INLINE, FLAG.NOINLINE, PROMISE_FLAGS...)

"The instructions on which a statement's flags mean something."
const MARKED_OPS = (OP.CALL, OP.OPAQUE, OP.NEW, OP.SPLAT_NEW, OP.GOTO, OP.BRANCH, OP.BOUNDS_CHECK)

function translate_flags(table::Tuple{Vararg{UInt32}}, bits::Integer)
    flags = UInt32(0)
    for bit in eachindex(table)
        isodd(bits >> (bit - 1)) && (flags |= table[bit])
    end
    return flags
end

function method_flags(method::Method, source::Union{CodeInfo,Nothing})
    flags = translate_flags(PROMISE_FLAGS, method.purity)
    source === nothing && return flags
    # `inlining` is 1 for `@inline` and 2 for `@noinline`.
    marks = source.inlining << 1 | source.propagate_inbounds
    return flags | translate_flags(PROMISE_FLAGS, source.purity) | translate_flags(STATEMENT_FLAGS, marks)
end

mutable struct BodyWriter
    const encoder::Encoder
    const source::CodeInfo
    const static_parameters::Vector{TypeVar}
    # By statement: its block, and the operand that stands for its value.
    const blocks::Vector{UInt32}
    const values::Vector{UInt32}
    # By Julia's slot number: the operand, or `nothing` until it is first used.
    const variables::Vector{Union{UInt32,Nothing}}
    const slots::Vector{UInt32}
    const ops::Vector{UInt32}
    const operand_counts::Vector{UInt32}
    const operands::Vector{UInt32}
    const flags::Vector{UInt32}
    const statements::Vector{UInt32}
    # The operands of the instructions being made.
    const stack::Vector{UInt32}
    statement::Int
end

"""
The `Body` message for `source`, which is the code of `holder`, or `nothing` if it cannot be expressed.
"""
function encode_body(encoder::Encoder, holder::Union{Method,MethodInstance}, source::CodeInfo)
    method = holder isa Method ? holder : holder.def::Method
    variables = Vector{Union{UInt32,Nothing}}(nothing, length(source.slotnames))
    writer = BodyWriter(encoder, source, type_variables(method.sig), number_blocks(source.code),
        zeros(UInt32, length(source.code)), variables, ntuple(_ -> UInt32[], Val(7))..., 0)
    return attempt(encoder) do
        within(() -> add_statements!(writer), encoder, TypeVar[], holder)
        body_message(writer)
    end
end

ends_block(@nospecialize(statement)) = statement isa Union{GotoNode,GotoIfNot,EnterNode,ReturnNode}

jump_target(@nospecialize(statement)) =
    statement isa GotoNode ? statement.label : statement isa GotoIfNot ? statement.dest :
    statement isa EnterNode ? statement.catch_dest : 0

"The block of each statement, and then that of whatever would follow the last. Block 0 is never a jump's target."
function number_blocks(code::Vector{Any})
    starts = zeros(UInt32, length(code) + 1)
    for index in eachindex(code)
        statement = code[index]
        ends_block(statement) && (starts[index+1] = 1)
        statement isa PhiNode && (index == 1 || !(code[index-1] isa PhiNode)) && (starts[index] = 1)
        jump_target(statement) in eachindex(starts) && (starts[jump_target(statement)] = 1)
    end
    for index in 2:length(starts)
        starts[index] += starts[index-1]
    end
    return starts
end

function add_statements!(writer::BodyWriter)
    (; source, blocks, encoder) = writer
    code = source.code
    no_value = operand!(writer, nothing)
    add_arguments!(writer)
    for index in eachindex(code)
        falls_through = index == 1 ? blocks[1] > 0 : blocks[index] > blocks[index-1] && !ends_block(code[index-1])
        falls_through && emit!(writer, OP.GOTO, block(writer, index))
        writer.statement = index
        push!(encoder.path, index)
        result = add_statement!(writer, code[index])
        # Unreachable code may use the value of a jump.
        writer.values[index] = code[index] isa Union{GotoNode,GotoIfNot,ReturnNode,NewvarNode} ? no_value : result
        pop!(encoder.path)
    end
    !isempty(code) && code[end] isa Union{GotoNode,ReturnNode} || emit!(writer, OP.UNREACHABLE)
    return nothing
end

"An argument is an operand, unless the code assigns to it: then it is copied to a slot."
function add_arguments!(writer::BodyWriter)
    (; source, variables) = writer
    count = min(Int(source.nargs), length(variables))
    for slot in 1:count
        variables[slot] = pack_operand(OPERAND.ARGUMENT, slot - 1)
    end
    for statement in source.code
        target = statement isa Expr && statement.head === :(=) ? statement.args[1] : nothing
        target isa SlotNumber || continue
        target.id <= count || continue
        argument = variables[target.id]::UInt32
        operand_kind(argument) == OPERAND.ARGUMENT || continue
        variables[target.id] = nothing
        emit!(writer, OP.STORE, variable!(writer, target.id), argument)
    end
end

function variable!(writer::BodyWriter, slot::Int)
    slot in eachindex(writer.variables) || throw(Unexportable())
    known = writer.variables[slot]
    known === nothing || return known
    push!(writer.slots, symbol!(writer.encoder, stable_name(writer.source.slotnames[slot])))
    return writer.variables[slot] = pack_operand(OPERAND.SLOT, length(writer.slots) - 1)
end

function block(writer::BodyWriter, statement::Int)
    statement in eachindex(writer.blocks) || throw(Unexportable())
    return pack_operand(OPERAND.BLOCK, writer.blocks[statement])
end

"Adds an instruction with the operands that were pushed since the stack had the height `base`, and gives its result."
function finish_instruction!(writer::BodyWriter, op::Int, base::Int)
    (; stack, statement) = writer
    push!(writer.ops, op)
    push!(writer.operand_counts, length(stack) - base)
    append!(writer.operands, view(stack, base+1:length(stack)))
    resize!(stack, base)
    marks = op in MARKED_OPS ? get(writer.source.ssaflags, statement, UInt32(0)) : UInt32(0)
    push!(writer.flags, translate_flags(STATEMENT_FLAGS, marks))
    push!(writer.statements, statement)
    return pack_operand(OPERAND.RESULT, length(writer.ops) - 1)
end

function emit!(writer::BodyWriter, op::Int, operands::Vararg{UInt32,N}) where {N}
    base = length(writer.stack)
    for operand in operands
        push!(writer.stack, operand)
    end
    return finish_instruction!(writer, op, base)
end

"Adds a statement's instructions, if it needs any, and gives the operand for its value."
function add_statement!(writer::BodyWriter, @nospecialize(statement))::UInt32
    next = writer.statement + 1
    if statement isa Expr && statement.head === :(=)
        return add_assignment!(writer, statement)
    elseif statement isa GotoNode
        return emit!(writer, OP.GOTO, block(writer, statement.label))
    elseif statement isa GotoIfNot
        condition = operand!(writer, statement, 1)
        return emit!(writer, OP.BRANCH, condition, block(writer, next), block(writer, statement.dest))
    elseif statement isa EnterNode
        body, handler = block(writer, next), block(writer, statement.catch_dest)
        return isdefined(statement, :scope) ? emit!(writer, OP.ENTER, body, handler, operand!(writer, statement, 2)) :
            emit!(writer, OP.ENTER, body, handler)
    elseif statement isa ReturnNode
        return isdefined(statement, :val) ? emit!(writer, OP.RETURN, operand!(writer, statement, 1)) :
            emit!(writer, OP.UNREACHABLE)
    elseif statement isa NewvarNode
        return emit!(writer, OP.CLEAR, variable!(writer, statement.slot.id))
    elseif statement isa PhiNode
        return add_phi!(writer, statement)
    elseif statement isa PiNode
        return read_now!(writer, operand!(writer, statement, 1))
    end
    statement isa Union{PhiCNode,UpsilonNode} && throw(Unexportable())
    return read_now!(writer, operand!(writer, statement))
end

"Variables are read where Julia reads them, since a read can throw, and a later one can give another value."
function read_now!(writer::BodyWriter, operand::UInt32)
    operand_kind(operand) in (OPERAND.RESULT, OPERAND.ARGUMENT, OPERAND.CONSTANT) && return operand
    statement = writer.source.code[writer.statement]
    return statement isa GlobalRef && is_system_constant(statement) ? operand : emit!(writer, OP.COPY, operand)
end

is_system_constant(reference::GlobalRef) = (reference.mod === Core || reference.mod === Base) &&
    is_constant(saved_partition(find_binding(reference.mod, reference.name)))

function add_assignment!(writer::BodyWriter, assignment::Expr)
    (; encoder) = writer
    target, value = assignment.args[1], read_now!(writer, operand!(writer, assignment, 2))
    if target isa GlobalRef
        literal(@nospecialize(constant)) = pack_operand(OPERAND.CONSTANT, constant!(encoder, constant))
        emit!(writer, OP.CALL, literal(setglobal!), literal(target.mod), literal(target.name), value)
    else
        emit!(writer, OP.STORE, variable!(writer, target isa SlotNumber ? target.id : throw(Unexportable())), value)
    end
    return value
end

function add_phi!(writer::BodyWriter, phi::PhiNode)
    base = length(writer.stack)
    for (index, edge) in pairs(phi.edges)
        isassigned(phi.values, index) || continue
        push!(writer.stack, edge == 0 ? pack_operand(OPERAND.BLOCK, 0) : block(writer, Int(edge)))
        push!(writer.stack, operand!(writer, phi, index))
    end
    return finish_instruction!(writer, OP.PHI, base)
end

function operand!(writer::BodyWriter, @nospecialize(whole), index::Int)
    push!(writer.encoder.path, index)
    operand = operand!(writer, part(whole, index))
    pop!(writer.encoder.path)
    return operand
end

function operand!(writer::BodyWriter, @nospecialize(value))::UInt32
    (; encoder) = writer
    if value isa SSAValue
        value.id in eachindex(writer.values) || throw(Unexportable())
        return pack_operand(STATEMENT_OPERAND, value.id)
    end
    value isa SlotNumber && return variable!(writer, value.id)
    value isa Argument && return variable!(writer, value.n)
    value isa GlobalRef && return pack_operand(OPERAND.GLOBAL, global!(encoder, value))
    value isa Expr && return add_expression!(writer, value)
    encoder.parts_left = MAX_CONSTANT_PARTS
    return pack_operand(OPERAND.CONSTANT, value isa QuoteNode ? part!(encoder, value, 1) : value!(encoder, value))
end

function add_expression!(writer::BodyWriter, expression::Expr)
    (; head, args), (; encoder, stack) = expression, writer
    head === :static_parameter && return pack_operand(OPERAND.STATIC, args[1]::Int - 1)
    head === :meta && return operand!(writer, nothing)
    op, base, outer_scope = get(EXPRESSION_OPS, head, OP.OPAQUE), length(stack), encoder.scope
    if op == OP.OPAQUE
        push!(stack, pack_operand(OPERAND.CONSTANT, symbol!(encoder, head)))
        encoder.scope = writer.static_parameters
    end
    library = library_position(writer.source, expression)
    for index in eachindex(args)
        argument = args[index]
        (op == OP.BOUNDS_CHECK || op == OP.LEAVE && argument === nothing) && continue
        if index == library && Meta.isexpr(argument, :call)
            push!(stack, pack_operand(OPERAND.CONSTANT, syntax!(writer, expression, index)))
        else
            push!(stack, operand!(writer, expression, index))
        end
    end
    encoder.scope = outer_scope
    if op == OP.IS_DEFINED && operand_kind(stack[end]) == OPERAND.ARGUMENT
        pop!(stack)
        return operand!(writer, true)
    end
    result = finish_instruction!(writer, op, base)
    head === :foreigncall && (writer.flags[end] |= foreign_promises(args[5]))
    return result
end

"Which argument, if any, names a foreign symbol. Code generation wants that one as it was written."
function library_position(source::CodeInfo, expression::Expr)
    expression.head === :foreigncall && return 1
    expression.head === :call || return 0
    callee = expression.args[1]
    callee isa SSAValue && (callee = get(source.code, callee.id, nothing))
    return callee isa GlobalRef && callee.name === :cglobal ? 2 : 0
end

"`@assume_effects` on a foreign call is kept beside its calling convention."
function foreign_promises(@nospecialize(convention))
    value = convention isa QuoteNode ? convention.value : convention
    return value isa Tuple{Symbol,UInt16,Bool} ? translate_flags(PROMISE_FLAGS, value[2]) : UInt32(0)
end

function syntax!(writer::BodyWriter, whole::Expr, index::Int)::UInt32
    (; encoder), value = writer, whole.args[index]
    push!(encoder.path, index)
    if value isa Expr && value.head === :static_parameter
        term = type_under!(encoder, encoder.scope, writer.static_parameters[value.args[1]::Int])
    elseif value isa Expr
        base = length(encoder.stack)
        push!(encoder.stack, symbol!(encoder, value.head))
        for inner in eachindex(value.args)
            push!(encoder.stack, syntax!(writer, value, inner))
        end
        term = finish_term!(encoder, KIND.SYNTAX, base)
    else
        operand = operand!(writer, value)
        operand_kind(operand) in (OPERAND.CONSTANT, OPERAND.GLOBAL) || throw(Unexportable())
        term = operand_index(operand)
    end
    pop!(encoder.path)
    return term
end

function body_message(writer::BodyWriter)
    (; operands, values, source) = writer
    for (index, operand) in pairs(operands)
        operand_kind(operand) == STATEMENT_OPERAND && (operands[index] = values[operand_index(operand)])
    end
    out = Bytes()
    put_packed!(out, BODY.ops, writer.ops)
    put_packed!(out, BODY.operand_counts, writer.operand_counts)
    put_packed!(out, BODY.operands, operands)
    all(iszero, writer.flags) || put_packed!(out, BODY.flags, writer.flags)
    put_packed!(out, BODY.statements, writer.statements)
    put_packed!(out, BODY.slots, writer.slots)
    put_packed!(out, BODY.lines, statement_lines(source))
    return out
end

"Julia leaves out the line of a statement that is on the same line as the one before."
function statement_lines(source::CodeInfo)
    lines, line = UInt32[], UInt32(0)
    for statement in eachindex(source.code)
        table, position = source.debuginfo, statement
        while table isa Core.DebugInfo && position > 0
            table, position = table.linetable, Int(CC.getdebugidx(table, position)[1])
        end
        position > 0 && (line = UInt32(position))
        push!(lines, line)
    end
    return lines
end
