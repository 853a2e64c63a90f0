module NamedTupleOfUnknownNames
# Dispatch must not pair the names that one method asks for with the element types of an argument that has others.
const ROW = NamedTuple{(:id, :label),Tuple{Int,Any}}((1, "one"))
size_of(::NamedTuple{()}) = 0
size_of(::NamedTuple{(:a, :b)}) = 2
size_of(::NamedTuple) = -1
single(name::Symbol) = size_of((; name => 1.5))
calls() = Any[(Base.setindex, ROW, 1:2, :span), (single, :a)]
end
