# Writes the definitions of types, with what Julia decided about their layout.

const MAX_PARAMETERS = 256

const EXPORTABLE_TYPES = IdDict{TypeName,Bool}()

"Whether the server will take the type's definition. If it would not, nothing that mentions the type can be exported."
function is_exportable(name::TypeName)
    image_top(name) === image_top(Core) && return true
    known = get(EXPORTABLE_TYPES, name, nothing)
    known === nothing || return known
    # A type may mention itself.
    EXPORTABLE_TYPES[name] = true
    type, ancestors = Base.unwrap_unionall(name.wrapper)::DataType, 0
    ancestor = type
    while ancestor !== Any
        ancestor, ancestors = ancestor.super, ancestors + 1
    end
    is_plain = type.super === Function && isempty(type.parameters) && isempty(name.names) && isvalid(String(name.name))
    is_within_limits = length(type.parameters) <= MAX_PARAMETERS && ancestors <= MAX_NESTING
    return EXPORTABLE_TYPES[name] = is_plain || is_within_limits && can_write_type(name)
end

function can_write_type(name::TypeName)
    scratch = ModuleWriter()
    return attempt(() -> (add_type!(scratch, name); true), scratch.encoder) !== nothing
end

function add_type!(writer::ModuleWriter, name::TypeName)
    # The server has it built in, and a definition cannot express its parameters.
    name === Tuple.name && return nothing
    encoder, out = writer.encoder, writer.definitions
    type, variables = Base.unwrap_unionall(name.wrapper)::DataType, type_variables(name.wrapper)
    kind = isabstracttype(type) ? TYPE_KIND.ABSTRACT : isprimitivetype(type) ? TYPE_KIND.PRIMITIVE :
        ismutabletype(type) ? TYPE_KIND.MUTABLE : TYPE_KIND.STRUCT
    parameters = UInt32[]
    for index in eachindex(variables)
        append!(parameters, within(() -> variable!(encoder, variables[index]), encoder, variables[1:index-1], nothing))
    end
    supertype_term = type_under!(encoder, variables, CC.iskindtype(type) ? Type : type.super)
    bits = kind == TYPE_KIND.PRIMITIVE ? 8 * Core.sizeof(type) : 0
    put_message!(out, MODULE.types) do
        put_number!(out, TYPE_DEFINITION.name, name!(encoder, name))
        put_number!(out, TYPE_DEFINITION.kind, kind)
        put_packed!(out, TYPE_DEFINITION.parameters, parameters)
        put_number!(out, TYPE_DEFINITION.supertype, supertype_term)
        add_fields!(writer, name, variables)
        put_number!(out, TYPE_DEFINITION.uninitialized, name.n_uninitialized)
        put_number!(out, TYPE_DEFINITION.bits, bits)
        put_number!(out, TYPE_DEFINITION.max_methods, name.max_methods)
        kind == TYPE_KIND.ABSTRACT && return
        put_message!(() -> put_representation!(out, name), out, TYPE_DEFINITION.representation)
    end
end

function add_fields!(writer::ModuleWriter, name::TypeName, variables::Vector{TypeVar})
    encoder, out = writer.encoder, writer.definitions
    type = Base.unwrap_unionall(name.wrapper)::DataType
    for index in 1:length(name.names)
        field_type = type_under!(encoder, variables, Base.datatype_fieldtypes(type)[index])
        constant, atomic = ismutabletype(type) && isconst(type, index), Base.isfieldatomic(type, index)
        put_message!(out, TYPE_DEFINITION.fields) do
            put_number!(out, FIELD.name, symbol!(encoder, field_name(name, index)))
            put_number!(out, FIELD.type, field_type)
            put_number!(out, FIELD.constant, constant)
            put_number!(out, FIELD.atomic, atomic)
        end
    end
end

"A few of the runtime's own types repeat a name. As in Julia, it then means the first field that has it."
function field_name(type::TypeName, index::Int)
    name = type.names[index]::Symbol
    return any(earlier -> type.names[earlier] === name, 1:index-1) ? Symbol(String(name) * " " * string(index)) : name
end

const MAY_INLINE_FLAG = 0x04
const LARGEST_LAYOUT = 1 << 30

"If Julia has given the body of the name's wrapper a layout, every type of that name shares it."
function put_representation!(out::Bytes, name::TypeName)
    type, may_inline = Base.unwrap_unionall(name.wrapper)::DataType, name.flags & MAY_INLINE_FLAG != 0
    put_number!(out, REPRESENTATION.may_inline, may_inline)
    type.layout == C_NULL && return nothing
    layout = unsafe_load(Ptr{Base.DataTypeLayout}(type.layout))
    is_opaque = layout.nfields == 0 && layout.npointers > 0
    (is_opaque || layout.size > LARGEST_LAYOUT || layout.nfields != length(type.name.names)) && return nothing
    put_bytes!(out, REPRESENTATION.layout, layout_message(type, layout))
    is_bits = isempty(type.parameters) ? isbitstype(type) : may_inline && layout.npointers == 0
    put_number!(out, REPRESENTATION.is_bits, is_bits)
end

function layout_message(type::DataType, layout::Base.DataTypeLayout)
    out = Bytes()
    put_number!(out, LAYOUT.size, layout.size)
    put_number!(out, LAYOUT.alignment, layout.alignment)
    put_number!(out, LAYOUT.has_padding, isodd(layout.flags))
    put_number!(out, LAYOUT.pointers, layout.npointers)
    if layout.npointers > 0
        put_number!(out, LAYOUT.first_pointer, pointer_offset(type, 1))
        put_number!(out, LAYOUT.last_pointer, pointer_offset(type, Int(layout.npointers)))
    end
    fields = UInt32[]
    for index in 1:Int(layout.nfields)
        (; offset, size, isptr) = Base.DataTypeFieldDesc(type)[index]
        is_union = Base.datatype_fieldtypes(type)[index] isa Union
        push!(fields, offset, size, isptr ? STORAGE.POINTER : is_union ? STORAGE.INLINE_UNION : STORAGE.INLINE)
    end
    put_packed!(out, LAYOUT.fields, fields)
    return out
end
