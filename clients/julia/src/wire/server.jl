# Posts protobuf messages to the server's REST routes, retries what may succeed later, and turns every other failure
# into an `InferryError`. Every request is safe to send twice.

# The version of the messages' meaning. A server with another refuses, and names both.
const FORMAT = "1"

# The wait before a retry starts at the server's hint, or at this after an outage, and doubles up to the limit.
const OUTAGE_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.1, 4.0

mutable struct Server
    const url::String
    const token::String
    const endpoint::Endpoint
    const headers::Vector{String}
    # Until the server has answered once, a failure to reach it is more likely a wrong URL than an outage.
    @atomic was_reached::Bool
end

function Server(url::String, token::String, timeouts::Timeouts = Timeouts())
    endpoint = Endpoint(url, timeouts)
    is_header_value(token) || throw(ArgumentError("INFERRY_TOKEN may hold only visible ASCII characters"))
    headers = ["content-type: application/x-protobuf", "inferry-format: $FORMAT"]
    isempty(token) || push!(headers, "authorization: Bearer $token")
    return Server(url, token, endpoint, headers, false)
end

is_header_value(value::String) = all(in(0x21:0x7e), codeunits(value))

"The server's own headers, and those that put its spans into the caller's trace."
function request_headers(server::Server)
    headers = copy(server.headers)
    for (variable, header) in ("TRACEPARENT" => "traceparent", "INFERRY_TRACE_DETAIL" => "inferry-trace-detail")
        value = get(ENV, variable, "")
        !isempty(value) && is_header_value(value) && push!(headers, "$header: $value")
    end
    return headers
end

"""
Posts `message` to `route` and returns the reply. For a reply that streams, `on_data(body)` is called as it grows, and
may remove what it has read. If the stream breaks and the request is retried, `body` starts again from the beginning.
"""
function post(on_data::F, server::Server, route::String, message::Bytes) where {F}
    headers, deadline, factor = request_headers(server), Inf, 1.0
    while true
        outcome = exchange(on_data, server.endpoint, route, headers, message)
        if outcome isa Reply && (outcome.status == 200 || is_error(outcome.body))
            @atomic :monotonic server.was_reached = true
            outcome.status == 200 && return Span(outcome.body)
        end
        now, hint = monotonic_seconds(), retry_seconds(server, outcome)
        deadline = min(deadline, now + server.endpoint.timeouts.retry)
        hint !== nothing && now < deadline || throw(request_error(server, outcome))
        # The wait is random, so that clients which were refused together do not come back together.
        seconds = max(hint, min(hint * factor, LONGEST_WAIT_SECONDS)) * (1 + Libc.rand(Float64))
        pause(min(seconds, deadline - now))
        factor *= 2
    end
end

post(server::Server, route::String, message::Bytes) = post(Returns(nothing), server, route, message)

"A proxy, or another program on that port, answers with text. An `Error` starts with its code."
is_error(body::Bytes) = !isempty(body) && body[1] == ERROR.code << 3 | VARINT

"How long to wait before the first retry, or `nothing` if a retry would not help."
function retry_seconds(server::Server, outcome::Union{Reply,NoReply})
    if outcome isa Reply && is_error(outcome.body)
        milliseconds = something(number(Span(outcome.body), ERROR.retry_after_milliseconds), UInt32(0))
        return milliseconds == 0 ? nothing : milliseconds / 1000
    end
    is_outage = outcome isa Reply ? is_gateway_failure(outcome.status) : outcome.kind === :outage
    return is_outage && @atomic(:monotonic, server.was_reached) ? OUTAGE_WAIT_SECONDS : nothing
end

reported(error::Span) = InferryError(text(content(error, ERROR.reason)), text(content(error, ERROR.message)))

function request_error(server::Server, reply::Reply)
    is_error(reply.body) && return reported(Span(reply.body))
    excerpt = first(text(Span(reply.body)), 200)
    return InferryError("BAD_REPLY", "$(server.url) answered with HTTP status $(reply.status): $excerpt")
end

function request_error(server::Server, failure::NoReply)
    (; kind, detail) = failure
    kind === :not_http && return InferryError("BAD_REPLY", "the reply from $(server.url) is not HTTP ($detail)")
    advice = kind === :certificate ? "Set JULIA_SSL_CA_ROOTS_PATH to the certificate of the authority that signed it" :
        kind === :silence || @atomic(:monotonic, server.was_reached) ? "Check that it is still running" :
        "Start one with `inferry serve`, or set INFERRY_URL"
    return InferryError("UNREACHABLE", "cannot reach the Inferry server at $(server.url) ($detail). $advice")
end
