module TypeVariablesStayApart
# A constant type with a free variable is a type, and a variable made in a loop, a region or a recursive call is new.
const T = TypeVar(:T, Real)
const OPEN = Vector{T}
const PARTS = (T, OPEN)
closed() = UnionAll(PARTS[1], PARTS[2])
tests() = (
    OPEN isa DataType, T isa TypeVar, Base.has_free_typevars(OPEN), OPEN.parameters[1] === T,
    Union{T,Nothing} isa Union,
)
function in_handler(n)
    local previous, variable
    try
        for i in 1:n
            variable = TypeVar(:T)
            i == 2 && error("stop")
            previous = variable
        end
    catch
        return previous === variable
    end
end
@inline function again(outer, depth)
    variable = TypeVar(:T)
    return depth == 0 ? outer === variable : again(variable, depth - 1)
end
recursive() = again(nothing, 1)
calls() = Any[(closed,), (tests,), (in_handler, 2), (recursive,)]
end
