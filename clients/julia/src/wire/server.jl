# Posts protobuf messages to the server's REST routes, and turns every failure into an `InferryError`.
# It is safe to call from many tasks: each request in flight has a connection of its own.

const DEFAULT_URL = "http://127.0.0.1:7433"
const PROTOBUF = "application/x-protobuf"
# The version of the messages' meaning. A server with another refuses, and names both.
const FORMAT = "1"
# A request that the server asks to have again is not sent after this long.
const PATIENCE_SECONDS = 30.0
const DOWNLOADS = Base.PkgId(Base.UUID("f43a241f-c20a-4ad4-852c-f6b1247861c6"), "Downloads")

struct Server
    url::String
    token::String
    # Whether `Connection` can reach it. HTTPS, and any URL on Windows, goes through Downloads.
    direct::Bool
    host::String
    port::Int
    path::String
    headers::String
    idle::Vector{Connection}
    idle_lock::ReentrantLock
end

function Server(url::String, token::String)
    parts = match(r"^(https?)://((?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?)(/[!-~]*?)??/*\z"a, url)
    part(index::Int) = String(something(parts[index], ""))
    port = parts === nothing ? 0 : something(tryparse(Int, part(5)), 80)
    0 < port < 65536 || throw(ArgumentError("INFERRY_URL is $(shown(url)), and should look like $DEFAULT_URL"))
    all(in(0x21:0x7e), codeunits(token)) || throw(ArgumentError("INFERRY_TOKEN may hold only visible ASCII characters"))
    authorization = isempty(token) ? "" : "authorization: Bearer $token\r\n"
    headers = " HTTP/1.1\r\nhost: $(part(2))\r\ncontent-type: $PROTOBUF\r\ninferry-format: $FORMAT\r\n$authorization"
    direct = part(1) == "http" && Sys.isunix()
    return Server(url, token, direct, part(3) * part(4), port, part(6), headers, Connection[], ReentrantLock())
end

"""
Posts `message` to `route` and returns the reply. For a reply that streams, `on_data(body)` is called as it grows, and
may remove what it has read.
"""
function post(on_data, server::Server, route::String, message::Bytes)
    started, factor = time(), 1.0
    while true
        body = Bytes()
        status = server.direct ? post_direct!(() -> on_data(body), server, route, message, body) :
            invokelatest(post_with_downloads!, Base.require_stdlib(DOWNLOADS), server, route, message, body)::Int
        status == 200 && (on_data(body); return Span(body))
        hint = is_error(body) ? something(number(Span(body), ERROR.retry_after_milliseconds), UInt32(0)) : UInt32(0)
        # The wait is random, so that clients which were refused together do not come back together.
        seconds = hint / 1000 * factor * (1 + Libc.rand(Float64))
        0 < seconds < started + PATIENCE_SECONDS - time() || throw(refusal(server, status, body))
        sleep(seconds)
        factor *= 2
    end
end

"The headers that put the server's spans into the caller's trace."
function trace_headers()
    headers = Pair{String,String}[]
    for (variable, header) in ("TRACEPARENT" => "traceparent", "INFERRY_TRACE_DETAIL" => "inferry-trace-detail")
        value = get(ENV, variable, "")
        !isempty(value) && all(in(0x21:0x7e), codeunits(value)) && push!(headers, header => value)
    end
    return headers
end

post(server::Server, route::String, message::Bytes) = post(Returns(nothing), server, route, message)

function post_direct!(on_data::F, server::Server, route::String, message::Bytes, body::Bytes) where {F}
    head = string("POST ", server.path, route, server.headers)
    for (name, value) in trace_headers()
        head = string(head, name, ": ", value, "\r\n")
    end
    head = string(head, "content-length: ", string(length(message)), "\r\n\r\n")
    request = Bytes(undef, sizeof(head) + length(message))
    copyto!(request, 1, codeunits(head), 1, sizeof(head))
    copyto!(request, sizeof(head) + 1, message, 1, length(message))
    while true
        connection = @lock server.idle_lock isempty(server.idle) ? nothing : pop!(server.idle)
        reused = connection !== nothing
        try
            reused || (connection = Connection(server.host, server.port))
            status = exchange!(on_data, connection, request, body)
            @lock server.idle_lock push!(server.idle, connection)
            return status
        catch err
            connection === nothing || close(connection.socket)
            err isa Union{Base.IOError,EOFError,SystemError,Sockets.DNSError} || rethrow()
            # The server may have closed an idle connection. Every request is safe to send twice.
            reused || throw(unreachable(server, err))
            empty!(body)
        end
    end
end

function post_with_downloads!(downloads::Module, server::Server, route::String, message::Bytes, body::Bytes)
    headers = push!(trace_headers(), "content-type" => PROTOBUF, "inferry-format" => FORMAT)
    isempty(server.token) || push!(headers, "authorization" => "Bearer $(server.token)")
    output = IOBuffer()
    url = rstrip(server.url, '/') * route
    reply = downloads.request(url; method = "POST", headers, input = IOBuffer(message), output, throw = false)
    reply isa Exception && throw(unreachable(server, reply))
    append!(body, take!(output))
    return Int(reply.status)
end

function unreachable(server::Server, @nospecialize(cause))
    explanation = cause isa EOFError ? "it closed the connection" : invokelatest(sprint, showerror, cause)::String
    advice = "Start one with `inferry serve`, or set INFERRY_URL"
    return InferryError("UNREACHABLE", "cannot reach the Inferry server at $(server.url) ($explanation). $advice")
end

reported(error::Span) = InferryError(text(content(error, ERROR.reason)), text(content(error, ERROR.message)))

"A proxy, or another program on that port, answers with text. An `Error` starts with its code."
is_error(body::Bytes) = !isempty(body) && body[1] == ERROR.code << 3 | VARINT

function refusal(server::Server, status::Int, body::Bytes)
    is_error(body) && return reported(Span(body))
    return InferryError("BAD_REPLY", "$(server.url) answered with HTTP status $status: $(first(text(Span(body)), 200))")
end
