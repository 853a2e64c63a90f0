# Exports a method's signature. One that terms cannot express is replaced by a wider one, and the server leaves each
# call that overlaps that to dispatch. Leaving the method out would send its calls to another.

"The methods whose signatures were widened."
const APPROXIMATED = Base.IdSet{Method}()

function signature!(encoder::Encoder, method::Method)::UInt32
    encoder.in_signature = true
    exact = try_closed_type!(encoder, method.sig)
    encoder.in_signature = false
    exact === nothing || return exact
    push!(APPROXIMATED, method)
    declared = elements(method.sig)
    widened = Any[widened_element(declared[at], method, at == 1) for at in 1:length(declared)]
    body = closed_type!(encoder, apply_type(Tuple, widened))
    # The unused variable tells it apart from a method that really has this signature.
    return term!(encoder, KIND.WHERE, variable!(encoder, TypeVar(Symbol("#approximate")))..., body)
end

"A type that contains all that the server can pass as this element of the method's signature."
function widened_element(@nospecialize(element), method::Method, is_function::Bool)
    element isa Core.TypeofVararg && return Vararg{Any}
    closed = Base.rewrap_unionall(element, method.sig)
    closed isa Type && try_closed_type!(Encoder(MODULE.terms), Tuple{closed}) !== nothing && return closed
    bound = upper_bound(element)
    is_type = Base.isType(bound)
    head = is_type ? upper_bound(bound.parameters[1]) : bound
    head isa DataType || return Any
    is_exportable(head.name) && return is_type ? Type{<:head.name.wrapper} : head.name.wrapper
    # No call that the server resolves has a function of a type that it was not told of. Nobody calls a `TypeName`.
    return is_function ? TypeName : Any
end
