module HandlerSeesWritesThroughContainers
# A write inside `try` is seen after the catch, however the object is held and whichever handler takes the exception.
mutable struct Cell
    value::Int
end
@inline fail(n) = n > 1 && throw(DomainError(n))
function in_tuple(n)
    pair = (Cell(0), n)
    try; pair[1].value = n; fail(n); catch; end
    return pair[1].value
end
function in_closure(n)
    cell = Cell(0)
    set = x -> (cell.value = x)
    get = () -> cell.value
    try; set(n); fail(n); catch; end
    return get()
end
function in_memory(n)
    memory = Memory{Int}(undef, 2)
    memory[1] = 0
    try; memory[1] = n; fail(n); catch; end
    return memory[1]
end
function through_pointer(n)
    cell = Ref(0)
    GC.@preserve cell begin
        address = Base.unsafe_convert(Ptr{Int}, cell)
        try; unsafe_store!(address, n); fail(n); catch; end
        return unsafe_load(address)
    end
end
function past_inner_handler(n)
    cell = Cell(0)
    try
        try; cell.value = n; fail(n); finally; cell.value += 1; end
    catch
    end
    return cell.value
end
@inline guarded!(cell, n) = try; cell.value = n; fail(n); catch; end
in_inlined_callee(n) = (cell = Cell(0); guarded!(cell, n); cell.value)
calls() = Any[(f, 5) for f in (in_tuple, in_closure, in_memory, through_pointer, past_inner_handler, in_inlined_callee)]
# Julia's own native code loses the write in the last.
expected() = Any[Some(5), Some(5), Some(5), Some(5), Some(6), Some(5)]
end
