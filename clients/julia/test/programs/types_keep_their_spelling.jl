module TypesKeepTheirSpelling
# Types that are equal but spelt differently are not identical, whether they are constants, fields or made by the code.
const ONE_TWO, TWO_ONE = Union{Val{1},Val{2}}, Union{Val{2},Val{1}}
const REALS, OTHER_REALS = Vector{<:Real}, (Vector{S} where {S<:Real})
struct Bag
    items::Vector{<:Number}
    tag::Union{Val{:b},Val{:a}}
end
orders() = (ONE_TWO === TWO_ONE, ONE_TWO == TWO_ONE, Base.uniontypes(ONE_TWO), Base.uniontypes(TWO_ONE))
names() = (REALS === OTHER_REALS, REALS == OTHER_REALS)
made(x) = Union{Val{3},Val{1},Val{2}} === x
field(x, i) = (fieldtype(Bag, 1) === x, fieldtype(Bag, 2) === fieldtype(Bag, i))
substituted(x) = (Union{Val{N},Val{1}} where {N}){7} === x
calls() = Any[
    (orders,), (names,), (made, Union{Val{3},Val{1},Val{2}}), (field, fieldtype(Bag, 1), 2),
    (substituted, (Union{Val{N},Val{1}} where {N}){7}),
]
end
