module WriteToSharedObjectFromElsewhere
# An object is shared also if it arrives as an exception, inside a folded tuple, or from a pure foreign call.
const CELL = Ref(0)
raise() = throw(CELL)
through_exception!() = (try; raise(); catch cell; cell isa Base.RefValue{Int} && (cell[] += 1); end; nothing)
pair() = (1, CELL)
through_tuple!() = (pair()[2][] += 1; nothing)
Base.@assume_effects :foldable :nothrow cell_at(address::Ptr{Cvoid}) =
    unsafe_pointer_to_objref(address)::Base.RefValue{Int}
through_address!(address) = (cell_at(address)[] += 1; nothing)
gain(f, arguments...) = (before = CELL[]; f(arguments...); CELL[] - before)
exception() = gain(through_exception!)
tuple() = gain(through_tuple!)
address() = gain(through_address!, pointer_from_objref(CELL))
calls() = Any[(exception,), (tuple,), (address,)]
end
