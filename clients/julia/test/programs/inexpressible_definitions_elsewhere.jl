module InexpressibleDefinitionsElsewhere
# A signature, type or constant that cannot be exported affects only the calls that may reach it, and those still work.
const DEEP = foldl((type, _) -> Ref{type}, 1:600; init = Int)
const INVALID = Symbol("\xff")
@eval struct $INVALID end
@eval struct Wide{$((Symbol(:T, i) for i in 1:300)...)} end
struct HoldsDeep
    value::DEEP
end
kind(x) = :other
kind(::DEEP) = :deep
kind(::Val{INVALID}) = :invalid_parameter
kind(::HoldsDeep) = :holds_deep
kind(::Wide) = :wide
@eval kind(::$INVALID) = :invalid_name
const ODD_BOOL = reinterpret(Bool, 0x02)
const VALUES = Any[Val(INVALID), getglobal(@__MODULE__, INVALID)(), 1]
kinds() = (kind(VALUES[1]), kind(VALUES[2]), kind(VALUES[3]), kind(1.0))
depth() = DEEP isa Type
double(x) = 2x
calls() = Any[(double, 4), (kinds,), (depth,)]
end
