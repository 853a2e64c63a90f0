# The part of protobuf's encoding that Inferry's schema uses: varints, and fields that are preceded by their length.

const Bytes = Vector{UInt8}

const VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

@inline function put_varint!(out::Bytes, number::Integer)
    rest = number % UInt64
    while rest >= 0x80
        push!(out, rest % UInt8 | 0x80)
        rest >>= 7
    end
    push!(out, rest % UInt8)
    return nothing
end

"Writes a number even if it is 0, as optional fields and the members of a `oneof` need."
function put_present!(out::Bytes, field::Int, number::Integer)
    put_varint!(out, field << 3 | VARINT)
    put_varint!(out, number)
end

put_number!(out::Bytes, field::Int, number::Integer) = iszero(number) ? nothing : put_present!(out, field, number)

function put_bytes!(out::Bytes, field::Int, data::AbstractVector{UInt8})
    put_varint!(out, field << 3 | DELIMITED)
    put_varint!(out, length(data))
    append!(out, data)
    return nothing
end

put_string!(out::Bytes, field::Int, text::String) = put_bytes!(out, field, codeunits(text))

"Writes a field whose content is whatever `write_content()` appends to `out`."
@inline function put_message!(write_content, out::Bytes, field::Int)
    put_varint!(out, field << 3 | DELIMITED)
    push!(out, 0x00)
    start = length(out)
    write_content()
    size = length(out) - start
    size < 0x80 ? (out[start] = size) : widen_length!(out, start, size)
    return nothing
end

function widen_length!(out::Bytes, start::Int, size::Int)
    prefix = Bytes()
    put_varint!(prefix, size)
    resize!(out, length(out) + length(prefix) - 1)
    copyto!(out, start + length(prefix), out, start + 1, size)
    copyto!(out, start, prefix, 1, length(prefix))
    return nothing
end

function put_packed!(out::Bytes, field::Int, numbers)
    isempty(numbers) && return nothing
    put_message!(out, field) do
        for number in numbers
            put_varint!(out, number)
        end
    end
end

"A run of `bytes`, from index `start` up to but not including `stop`. As a message, it iterates over its `Field`s."
struct Span
    bytes::Bytes
    start::Int
    stop::Int
end

Span(bytes::Bytes) = Span(bytes, 1, length(bytes) + 1)

const NO_BYTES = Span(Bytes())

Base.sizeof(span::Span) = span.stop - span.start

Base.pointer(span::Span) = pointer(span.bytes, span.start)

text(span::Span) = GC.@preserve span unsafe_string(pointer(span), sizeof(span))

"A varint field has a `number`, and a delimited one has `content`."
struct Field
    id::Int
    number::UInt64
    content::Span
end

"The varint at index `at`, and the index after it."
@inline function varint_at(span::Span, at::Int)
    number, shift = UInt64(0), 0
    while at < span.stop
        byte = @inbounds span.bytes[at]
        number |= UInt64(byte & 0x7f) << (shift & 63)
        at += 1
        byte < 0x80 && return number, at
        shift += 7
    end
    bad_reply("ends inside a number")
end

@inline function Base.iterate(span::Span, at::Int = span.start)
    at < span.stop || return nothing
    key, at = varint_at(span, at)
    encoding = key & 7
    number, size = UInt64(0), UInt64(0)
    if encoding == VARINT
        number, at = varint_at(span, at)
    elseif encoding == DELIMITED
        size, at = varint_at(span, at)
    else
        size = UInt64(encoding == FIXED64 ? 8 : encoding == FIXED32 ? 4 : bad_reply("is not protobuf"))
    end
    size <= span.stop - at || bad_reply("ends inside a field")
    stop = at + size % Int
    return Field((key >> 3) % Int, number, Span(span.bytes, at, stop)), stop
end

"The content of a message's field, which is empty if the field is absent."
function content(message::Span, id::Int)
    for field in message
        field.id == id && return field.content
    end
    return NO_BYTES
end

"The contents of a repeated field."
function contents(message::Span, id::Int)
    found = Span[]
    for field in message
        field.id == id && push!(found, field.content)
    end
    return found
end

"The value of a message's varint field, or `nothing` if it is absent."
function number(message::Span, id::Int)
    for field in message
        field.id == id && return field.number % UInt32
    end
    return nothing
end

"The numbers of a packed field."
function unpack(span::Span)
    numbers = Vector{UInt32}(undef, sizeof(span))
    at, count = span.start, 0
    while at < span.stop
        value, at = varint_at(span, at)
        @inbounds numbers[count += 1] = value % UInt32
    end
    return resize!(numbers, count)
end
