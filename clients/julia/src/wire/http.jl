# One HTTP exchange with the server, over a pool of kept connections. It is safe to call from many threads: each request
# in flight has a connection of its own. It does not retry, and it does not read the bodies.
#
# A compile may take minutes, so a request has no time limit. Instead, while a request makes no progress, a second
# connection checks that the server still answers.

const DEFAULT_URL = "http://127.0.0.1:7433"

# The server has no such route, and says so without waiting for a compile thread. Unlike a GET of `/healthz`, a POST
# under `/v1` passes through every proxy that passes the client's other requests.
const PROBE_ROUTE = "/v1/probe"

"The client's time limits, in seconds."
@kwdef struct Timeouts
    # To look up the host, connect, and finish the TLS handshake.
    connect::Float64 = 10.0
    # Without a sign of life from the server, before it is probed.
    probe::Float64 = 5.0
    # Without a sign of life, before the request fails. A proxy may delay the probe too, so this is generous.
    silence::Float64 = 40.0
    # From a request's first failure to its last attempt.
    retry::Float64 = 30.0
end

"Where the server is, how to connect to it, and the connections that no request is using."
mutable struct Endpoint
    # It has no final slash.
    const base_url::String
    const timeouts::Timeouts
    const options::CurlOptions
    const idle::Vector{Connection}
    # Waiting for a `ReentrantLock` would switch tasks.
    const idle_lock::Threads.SpinLock
end

function Endpoint(url::String, timeouts::Timeouts)
    parts = match(r"^(https?)://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?:/[!-~]*)?\z"a, url)
    part(index::Int) = String(something(parts[index], ""))
    port = parts === nothing ? 0 : something(tryparse(Int, part(3)), 80)
    0 < port < 65536 || throw(ArgumentError("INFERRY_URL is $(shown(url)), and should look like $DEFAULT_URL"))
    options = CurlOptions([
        CURLOPT.HTTP_VERSION => CURL_HTTP_VERSION_1_1,
        CURLOPT.CONNECTTIMEOUT_MS => ceil(Int, 1000 * timeouts.connect),
        CURLOPT.TCP_KEEPALIVE => 1,
    ])
    # libcurl follows the proxy variables for every host, but a proxy's loopback is not this machine's.
    is_loopback(part(2)) && push!(options, CURLOPT.PROXY => "")
    part(1) == "https" && add_tls_options!(options, url)
    endpoint = Endpoint(String(rstrip(url, '/')), timeouts, options, Connection[], Threads.SpinLock())
    return finalizer(disconnect_idle!, endpoint)
end

is_loopback(host::String) =
    occursin(r"^((.+\.)?localhost\.?|127(\.\d+){1,3}|0\.0\.0\.0|\[[0:]+1?\]|\[[0:]+ffff:127(\.\d+){3}\])\z"ai, host)

"Applies the settings that `Downloads` and `Pkg` follow, such as `JULIA_SSL_CA_ROOTS_PATH`."
function add_tls_options!(options::CurlOptions, url::String)
    # Only on Windows does Julia's libcurl read the system's own store of certificates.
    roots = Sys.iswindows() ? NetworkOptions.ca_roots() : NetworkOptions.ca_roots_path()
    if roots !== nothing
        for option in (isdir(roots) ? (CURLOPT.CAPATH, CURLOPT.PROXY_CAPATH) : (CURLOPT.CAINFO, CURLOPT.PROXY_CAINFO))
            push!(options, option => roots)
        end
    end
    NetworkOptions.verify_host(url, "ssl") || push!(options, CURLOPT.SSL_VERIFYPEER => 0, CURLOPT.SSL_VERIFYHOST => 0)
    return nothing
end

function take_connection!(endpoint::Endpoint)
    kept = @lock endpoint.idle_lock isempty(endpoint.idle) ? nothing : pop!(endpoint.idle)
    return kept === nothing ? Connection(endpoint.options) : kept
end

"Keeps a connection whose request was answered. Any other is closed, which also forgets the addresses that it resolved."
function release_connection!(endpoint::Endpoint, connection::Connection, was_answered::Bool)
    was_answered || return disconnect!(connection)
    end_request!(connection)
    @lock endpoint.idle_lock push!(endpoint.idle, connection)
    return nothing
end

function disconnect_idle!(endpoint::Endpoint)
    @lock endpoint.idle_lock while !isempty(endpoint.idle)
        disconnect!(pop!(endpoint.idle))
    end
end

struct Reply
    status::Int
    body::Bytes
end

"Why a request got no whole reply."
struct NoReply
    # One of `:outage`, `:silence`, `:certificate` and `:not_http`.
    kind::Symbol
    detail::String
end

function NoReply(connection::Connection, code::Cint)
    kind = code in (CURLE.UNSUPPORTED_PROTOCOL, CURLE.WEIRD_SERVER_REPLY) ? :not_http :
        code in (CURLE.PEER_FAILED_VERIFICATION, CURLE.SSL_CACERT_BADFILE) ? :certificate : :outage
    return NoReply(kind, failure_text(connection, code))
end

"Whether a proxy gives this status when the server behind it does not answer."
is_gateway_failure(status::Int) = 502 <= status <= 504

"Tracks how long the server has given no sign of life during one request."
mutable struct Watchdog
    const endpoint::Endpoint
    probe::Union{Connection,Nothing}
    silent_seconds::Float64
    # The value of `silent_seconds` at which the next probe starts.
    next_probe::Float64
end

Watchdog(endpoint::Endpoint) = Watchdog(endpoint, nothing, 0.0, endpoint.timeouts.probe)

function note_life!(watchdog::Watchdog)
    watchdog.silent_seconds, watchdog.next_probe = 0.0, watchdog.endpoint.timeouts.probe
    return nothing
end

"Counts `seconds` more of waiting, and starts or advances a probe. Returns whether the server may still be alive."
function keep_watch!(watchdog::Watchdog, headers::Vector{String}, seconds::Float64)
    (; endpoint, probe) = watchdog
    watchdog.silent_seconds += seconds
    if probe === nothing && watchdog.silent_seconds >= watchdog.next_probe
        probe = watchdog.probe = take_connection!(endpoint)
        start_request!(probe, endpoint.base_url * PROBE_ROUTE, headers, Bytes())
    end
    code = probe === nothing ? nothing : advance_request!(probe)
    if probe !== nothing && code !== nothing
        was_answered = code == CURLE.OK && !is_gateway_failure(reply_status(probe))
        watchdog.probe, watchdog.next_probe = nothing, watchdog.silent_seconds + endpoint.timeouts.probe
        release_connection!(endpoint, probe, was_answered)
        was_answered && note_life!(watchdog)
    end
    return watchdog.silent_seconds < endpoint.timeouts.silence
end

"""
Posts `message`, and returns a `Reply` or a `NoReply`. While a reply with status 200 streams in, `on_data(body)` is
called as it grows, and may remove what it has read.
"""
function exchange(on_data::F, endpoint::Endpoint, route::String, headers::Vector{String}, message::Bytes) where {F}
    watchdog, connection, was_answered = Watchdog(endpoint), take_connection!(endpoint), false
    try
        start_request!(connection, endpoint.base_url * route, headers, message)
        outcome = await_reply(on_data, connection, watchdog, headers)
        was_answered = outcome isa Reply
        return outcome
    finally
        release_connection!(endpoint, connection, was_answered)
        probe = watchdog.probe
        probe === nothing || disconnect!(probe)
    end
end

function await_reply(on_data::F, connection::Connection, watchdog::Watchdog, headers::Vector{String}) where {F}
    moved, idle_seconds = 0, 0.0
    while true
        unread = length(connection.reply)
        code = advance_request!(connection)
        length(connection.reply) > unread && reply_status(connection) == 200 && on_data(connection.reply)
        code == CURLE.OK && return Reply(reply_status(connection), connection.reply)
        code === nothing || return NoReply(connection, code)
        before, moved = moved, bytes_moved(connection)
        if moved != before
            idle_seconds = 0.0
            note_life!(watchdog)
        end
        started = monotonic_seconds()
        await_request(connection, idle_seconds)
        # A much longer wait means that this process was suspended or busy, which says nothing about the server.
        waited = min(monotonic_seconds() - started, 5 * BLOCK_MILLISECONDS / 1000)
        idle_seconds += waited
        keep_watch!(watchdog, headers, waited) && continue
        limit = string(ceil(Int, watchdog.endpoint.timeouts.silence))
        return NoReply(:silence, "it has answered neither the request nor a probe for $limit s")
    end
end
