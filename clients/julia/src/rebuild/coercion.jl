# Compiled code calls this where native code has answered `Core.Compiler.return_type` otherwise than the server did.

"""
The statement that coerces `arguments[2]` to the type `arguments[1]`. It enters through Julia's runtime, as the failure
of a type assertion does, so that a tool which infers or transforms the code is not led into this package.
"""
function coercion(arguments::Vector{Any})
    head = Any[QuoteNode(:jl_call2), Any, Core.svec(Any, Any, Any), 0, QuoteNode(:ccall), try_coerce]
    return new_expression(:foreigncall, append!(head, arguments))
end

"`jl_call2` cannot pass on an exception. The type assertion that follows reports a value that is left as it was."
function try_coerce(@nospecialize(type::Type), @nospecialize(value))
    try
        return coerce(type, value)
    catch
        return value
    end
end

"""
`value` as the `type` that the server inferred for it. The two compilers agree on all elements that were computed, but
may choose other types for the containers, as for an empty `map`.
"""
function coerce(@nospecialize(type::Type), @nospecialize(value))
    value isa type && return value
    members = Base.uniontypes(type)
    namesake = findfirst(member -> is_namesake(member, value), members)
    target = members[something(namesake, findfirst(!Base.issingletontype, members), 1)]
    Base.isType(target) && return target.parameters[1]
    is_collection = target <: Union{DenseArray,BitArray,AbstractDict,AbstractSet}
    namesake !== nothing && isconcretetype(target) && !is_collection && return coerce_fields(target, value)
    return convert(target, value)
end

function is_namesake(@nospecialize(type), @nospecialize(value))
    body = Base.unwrap_unionall(type)
    return body isa DataType && body.name === typeof(value).name
end

function coerce_fields(type::DataType, @nospecialize(value))
    fields = Any[]
    for index in 1:nfields(value)
        push!(fields, isdefined(value, index) ? coerce(fieldtype(type, index), getfield(value, index)) : Absent())
    end
    return new_struct(type, fields)
end
