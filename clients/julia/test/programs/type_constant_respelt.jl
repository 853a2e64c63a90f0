module TypeConstantRespelt
# `===` on types sees the order of a union's tied members and the names of variables.
# So a constant must come back as it was.
const EITHER = Union{Val{2},Val{1}}
const REALS = Vector{<:Real}
const TABLE = IdDict{Any,Int}(EITHER => 1, REALS => 2)
is_reals(x) = x === REALS
look_up() = (get(TABLE, EITHER, 0), get(TABLE, REALS, 0))
members() = Base.uniontypes(EITHER)
calls() = Any[(is_reals, REALS), (look_up,), (members,)]
end
