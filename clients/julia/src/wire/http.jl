# Plain HTTP/1.1 over a kept connection. It exists for its latency: a compile that the server has cached is one
# `send` and one `recv`, with no task switch. A connection serves one task at a time.

const CONNECT_SECONDS = 5.0

# How long a thread with no other task ready waits for the server before it goes back to Julia's event loop.
const BLOCK_MILLISECONDS = 20

const POLLIN, POLLOUT = Cshort(1), Cshort(4)

"`buffer[start:stop-1]` has arrived and is not yet consumed."
mutable struct Connection
    const socket::Sockets.TCPSocket
    const descriptor::RawFD
    const buffer::Bytes
    start::Int
    stop::Int
end

close_after(socket::Sockets.TCPSocket, seconds::Float64) = Timer(_ -> close(socket), seconds)

function Connection(host::String, port::Int)
    socket = Sockets.TCPSocket()
    deadline = close_after(socket, CONNECT_SECONDS)
    try
        Sockets.connect(socket, host, port)
    finally
        close(deadline)
    end
    Sockets.nagle(socket, false)
    # libuv owns the descriptor and has made it non-blocking. It does not watch it, since no Julia read is pending.
    return Connection(socket, Base._fd(socket), Bytes(undef, 1 << 16), 1, 1)
end

function await(connection::Connection, event::Cshort)
    request = Ref((connection.descriptor, event, Cshort(0)))
    patience = isempty(Base.workqueue_for(Threads.threadid())) ? BLOCK_MILLISECONDS : 0
    ready = @ccall gc_safe = true poll(request::Ptr{Cvoid}, 1::Culong, patience::Cint)::Cint
    ready > 0 || poll_fd(connection.descriptor; readable = event == POLLIN, writable = event == POLLOUT)
    return nothing
end

"The bytes that a `send` or `recv` moved, which is 0 if it should be tried again."
function transferred(result::Int)
    result > 0 && return result
    result == 0 && throw(EOFError())
    Libc.errno() in (Libc.EAGAIN, Libc.EINTR) || throw(SystemError("the connection broke"))
    return 0
end

function send(connection::Connection, data::Bytes)
    sent = 0
    while true
        sent += transferred(GC.@preserve data @ccall send(
            connection.descriptor::RawFD, pointer(data, sent + 1)::Ptr{UInt8}, (length(data) - sent)::Csize_t, 0::Cint
        )::Int)
        sent == length(data) && return nothing
        await(connection, POLLOUT)
    end
end

"Waits for more bytes, and keeps those that are not yet consumed."
function receive!(connection::Connection)
    (; buffer, start, stop) = connection
    kept = stop - start
    kept < length(buffer) || bad_reply("has a line that is too long")
    copyto!(buffer, 1, buffer, start, kept)
    count = 0
    while count == 0
        await(connection, POLLIN)
        free, room = pointer(buffer, kept + 1), length(buffer) - kept
        count = GC.@preserve buffer transferred(
            @ccall recv(connection.descriptor::RawFD, free::Ptr{UInt8}, room::Csize_t, 0::Cint)::Int)
    end
    connection.start, connection.stop = 1, kept + count + 1
    return nothing
end

"The next line, without its ending. It is valid until the next read."
function read_line!(connection::Connection)
    while true
        (; buffer, start, stop) = connection
        for at in start+1:stop-1
            buffer[at] == UInt8('\n') || continue
            connection.start = at + 1
            return Span(buffer, start, at - 1)
        end
        receive!(connection)
    end
end

function read_bytes!(connection::Connection, body::Bytes, count::Int)
    while count > 0
        connection.start == connection.stop && receive!(connection)
        taken = min(count, connection.stop - connection.start)
        resize!(body, length(body) + taken)
        copyto!(body, length(body) - taken + 1, connection.buffer, connection.start, taken)
        connection.start += taken
        count -= taken
    end
end

"Whether the line starts with `prefix`, which is in lower case."
function has_prefix(line::Span, prefix::String)
    sizeof(line) >= sizeof(prefix) || return false
    return all(at -> line.bytes[line.start+at-1] | 0x20 == codeunit(prefix, at), 1:sizeof(prefix))
end

"The number that follows the first `skipped` bytes of the line."
function read_integer(line::Span, skipped::Int, base::Int)
    digits = pointer(line) + skipped
    return GC.@preserve line Int(@ccall strtol(digits::Ptr{UInt8}, C_NULL::Ptr{Cvoid}, base::Cint)::Clong)
end

"""
Sends a whole request, appends the reply's body to `body` and returns its status. While a successful reply streams in,
`on_data()` is called after each part.
"""
function exchange!(on_data, connection::Connection, request::Bytes, body::Bytes)
    try
        send(connection, request)
    catch err
        # A server that refuses a large request says why without reading it.
        err isa SystemError || rethrow()
    end
    line = read_line!(connection)
    has_prefix(line, "http/1.") && sizeof(line) >= 12 || bad_reply("is not HTTP")
    status, size, chunked = read_integer(line, 9, 10), 0, false
    while sizeof(line) > 0
        line = read_line!(connection)
        has_prefix(line, "content-length:") && (size = read_integer(line, 15, 10))
        chunked |= has_prefix(line, "transfer-encoding:")
    end
    chunked || read_bytes!(connection, body, size)
    while chunked
        size = read_integer(read_line!(connection), 0, 16)
        read_bytes!(connection, body, size)
        status == 200 && on_data()
        while sizeof(read_line!(connection)) > 0 end
        chunked = size > 0
    end
    return status
end
