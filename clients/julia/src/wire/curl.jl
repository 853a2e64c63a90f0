# The part of libcurl that the client uses. It drives the multi interface itself, because `Downloads` needs Julia's
# event loop and several tasks for each request. Nothing in this file switches tasks.

# The numbers are those of `curl/curl.h`.
const CURLOPT = (
    WRITEDATA = 10001, URL = 10002, PROXY = 10004, ERRORBUFFER = 10010, WRITEFUNCTION = 20011, POSTFIELDS = 10015,
    HTTPHEADER = 10023, SSL_VERIFYPEER = 64, CAINFO = 10065, SSL_VERIFYHOST = 81, HTTP_VERSION = 84, CAPATH = 10097,
    NOSIGNAL = 99, POSTFIELDSIZE_LARGE = 30120, CONNECTTIMEOUT_MS = 156, TCP_KEEPALIVE = 213, PROXY_CAINFO = 10246,
    PROXY_CAPATH = 10247, QUICK_EXIT = 322,
)
const CURLINFO = (RESPONSE_CODE = 0x200002, SIZE_UPLOAD_T = 0x600007, SIZE_DOWNLOAD_T = 0x600008)
const CURLE = (
    OK = 0, UNSUPPORTED_PROTOCOL = 1, WEIRD_SERVER_REPLY = 8, PEER_FAILED_VERIFICATION = 60, SSL_CACERT_BADFILE = 77,
)
const CURL_HTTP_VERSION_1_1 = 2
const CURL_ERROR_SIZE = 256

const CurlOptions = Vector{Pair{Int,Union{Int,String}}}

"libcurl's `CURLMsg`. The result shares a union with a pointer, whose alignment it has."
struct CurlMessage
    kind::Cint
    easy::Ptr{Cvoid}
    result::Cint
end

"""
Carries one request at a time, for one task at a time, and keeps its socket open between requests. Its owner must call
`disconnect!`.
"""
mutable struct Connection
    const multi::Ptr{Cvoid}
    const easy::Ptr{Cvoid}
    const error_text::Bytes
    # libcurl holds pointers to the fields below while a request is under way.
    headers::Ptr{Cvoid}
    message::Bytes
    reply::Bytes
end

function append_reply!(data::Ptr{UInt8}, ::Csize_t, count::Csize_t, connection::Connection)
    reply, before = connection.reply, length(connection.reply)
    resize!(reply, before + count % Int)
    GC.@preserve reply unsafe_copyto!(pointer(reply, before + 1), data, count)
    return count
end

function Connection(options::CurlOptions)
    multi, easy = @ccall(libcurl.curl_multi_init()::Ptr{Cvoid}), @ccall(libcurl.curl_easy_init()::Ptr{Cvoid})
    (multi == C_NULL || easy == C_NULL) && error("libcurl could not be initialised")
    connection = Connection(multi, easy, zeros(UInt8, CURL_ERROR_SIZE), C_NULL, Bytes(), Bytes())
    receiver = @cfunction(append_reply!, Csize_t, (Ptr{UInt8}, Csize_t, Csize_t, Ref{Connection}))
    set_option!(connection, CURLOPT.WRITEFUNCTION, receiver)
    set_option!(connection, CURLOPT.WRITEDATA, pointer_from_objref(connection))
    set_option!(connection, CURLOPT.ERRORBUFFER, pointer(connection.error_text))
    # Signal handlers belong to Julia.
    set_option!(connection, CURLOPT.NOSIGNAL, 1)
    # Abandoning a request must not wait for a name lookup that is still running.
    set_option!(connection, CURLOPT.QUICK_EXIT, 1)
    for (option, value) in options
        set_option!(connection, option, value)
    end
    return connection
end

function set_option!(connection::Connection, option::Int, value::Union{Int,String,Ptr})
    easy = connection.easy
    code = if value isa String
        @ccall libcurl.curl_easy_setopt(easy::Ptr{Cvoid}, option::Cint; value::Cstring)::Cint
    elseif value isa Ptr
        @ccall libcurl.curl_easy_setopt(easy::Ptr{Cvoid}, option::Cint; value::Ptr{Cvoid})::Cint
    elseif option == CURLOPT.POSTFIELDSIZE_LARGE
        @ccall libcurl.curl_easy_setopt(easy::Ptr{Cvoid}, option::Cint; value::Int64)::Cint
    else
        @ccall libcurl.curl_easy_setopt(easy::Ptr{Cvoid}, option::Cint; value::Clong)::Cint
    end
    code == CURLE.OK || error("libcurl refused option $option: $(curl_error(code))")
    return nothing
end

curl_error(code::Cint) = unsafe_string(@ccall libcurl.curl_easy_strerror(code::Cint)::Cstring)

function check_multi(code::Cint)
    code == 0 || error("libcurl failed: ", unsafe_string(@ccall libcurl.curl_multi_strerror(code::Cint)::Cstring))
    return nothing
end

"Starts to post `message`. The reply's body will be appended to `connection.reply`."
function start_request!(connection::Connection, url::String, headers::Vector{String}, message::Bytes)
    for header in headers
        longer = @ccall libcurl.curl_slist_append(connection.headers::Ptr{Cvoid}, header::Cstring)::Ptr{Cvoid}
        longer == C_NULL && throw(OutOfMemoryError())
        connection.headers = longer
    end
    connection.message = message
    set_option!(connection, CURLOPT.URL, url)
    set_option!(connection, CURLOPT.HTTPHEADER, connection.headers)
    set_option!(connection, CURLOPT.POSTFIELDSIZE_LARGE, length(message))
    set_option!(connection, CURLOPT.POSTFIELDS, pointer(message))
    check_multi(@ccall libcurl.curl_multi_add_handle(connection.multi::Ptr{Cvoid}, connection.easy::Ptr{Cvoid})::Cint)
end

"Sends and receives what it can without waiting. Returns the request's `CURLE` code, or `nothing` until it has one."
function advance_request!(connection::Connection)
    multi, count = connection.multi, Ref{Cint}(0)
    # An interrupt in `append_reply!` would unwind libcurl's own frames.
    disable_sigint() do
        GC.@preserve connection begin
            check_multi(@ccall libcurl.curl_multi_perform(multi::Ptr{Cvoid}, count::Ptr{Cint})::Cint)
        end
    end
    done = @ccall libcurl.curl_multi_info_read(multi::Ptr{Cvoid}, count::Ptr{Cint})::Ptr{CurlMessage}
    return done == C_NULL ? nothing : unsafe_load(done).result
end

"Blocks the thread until the request can advance, or the time is up. Other threads can collect garbage meanwhile."
function poll_request(connection::Connection, milliseconds::Int)
    check_multi(@ccall gc_safe = true libcurl.curl_multi_poll(
        connection.multi::Ptr{Cvoid}, C_NULL::Ptr{Cvoid}, 0::Cuint, milliseconds::Cint, C_NULL::Ptr{Cint})::Cint)
end

"Ends the request, if there is one, whether or not it is complete."
function end_request!(connection::Connection)
    @ccall libcurl.curl_multi_remove_handle(connection.multi::Ptr{Cvoid}, connection.easy::Ptr{Cvoid})::Cint
    headers, connection.headers = connection.headers, C_NULL
    @ccall libcurl.curl_slist_free_all(headers::Ptr{Cvoid})::Cvoid
    connection.message, connection.reply = Bytes(), Bytes()
    return nothing
end

function disconnect!(connection::Connection)
    GC.@preserve connection begin
        end_request!(connection)
        @ccall libcurl.curl_easy_cleanup(connection.easy::Ptr{Cvoid})::Cvoid
        @ccall libcurl.curl_multi_cleanup(connection.multi::Ptr{Cvoid})::Cint
    end
    return nothing
end

function request_info(::Type{T}, connection::Connection, key::UInt32) where {T}
    value = Ref{T}(0)
    @ccall libcurl.curl_easy_getinfo(connection.easy::Ptr{Cvoid}, key::Cint; value::Ptr{T})::Cint
    return Int(value[])
end

reply_status(connection::Connection) = request_info(Clong, connection, CURLINFO.RESPONSE_CODE)

"How much of the request's and the reply's bodies has been transferred."
bytes_moved(connection::Connection) =
    request_info(Int64, connection, CURLINFO.SIZE_UPLOAD_T) + request_info(Int64, connection, CURLINFO.SIZE_DOWNLOAD_T)

"What libcurl says about a request that ended with `code`."
function failure_text(connection::Connection, code::Cint)
    detail = GC.@preserve connection unsafe_string(pointer(connection.error_text))
    return isempty(detail) ? curl_error(code) : detail
end
