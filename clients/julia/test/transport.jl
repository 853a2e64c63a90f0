# What the client does with a server that is absent, slow, foreign or forgetful.

using Sockets

"Runs `body()` against a server that gives each request the next reply, a byte at a time. Gives the last one's head."
function with_canned_reply(body, replies::String...)
    port, listener = listenany(ip"127.0.0.1", 0)
    serving = @async map(replies) do reply
        socket = accept(listener)
        head = readuntil(socket, "\r\n\r\n")
        read(socket, parse(Int, match(r"content-length: (\d+)"i, head)[1]))
        foreach(byte -> write(socket, byte), codeunits(reply))
        close(socket)
        head
    end
    try
        withenv(body, "INFERRY_URL" => "http://127.0.0.1:$port/prefix/")
        return last(fetch(serving))
    finally
        close(listener)
    end
end

@testset "an absent $scheme server" for scheme in ("http", "https")
    port, listener = listenany(ip"127.0.0.1", 0)
    close(listener)
    withenv("INFERRY_URL" => "$scheme://127.0.0.1:$port") do
        @test_throws ["cannot reach", "$scheme://127.0.0.1:$port", "inferry serve"] Inferry.sync()
    end
end

@testset "settings that make no sense" begin
    for url in ("localhost", "ftp://127.0.0.1", "http://127.0.0.1:99999", "http://127.0.0.1/a b", "http://127.0.0.1\n")
        withenv(() -> @test_throws("INFERRY_URL is", Inferry.sync()), "INFERRY_URL" => url)
    end
    withenv(() -> @test_throws("INFERRY_TOKEN", Inferry.sync()), "INFERRY_TOKEN" => "a\r\nb: c")
end

# The canned server is a task on this thread, so these also show that a waiting request lets other tasks run.
@testset "another program on the port" begin
    reply = "HTTP/1.1 502 Bad Gateway\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nno \r\n8\r\nupstream\r\n0\r\n\r\n"
    head = withenv("INFERRY_TOKEN" => "sesame") do
        with_canned_reply(() -> @test_throws("status 502: no upstream", Inferry.sync()), reply)
    end
    @test startswith(head, "POST /prefix/v1/modules/find ")
    @test occursin("authorization: Bearer sesame\r\n", head)
    for (reply, message) in (
        "220 ready\r\n" => "is not HTTP",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n\x0a\x7f" => "ends inside a field",
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort" => "closed the connection",
    )
        with_canned_reply(() -> @test_throws(message, Inferry.sync()), reply)
    end
end

@testset "a busy server is asked again, and a trace is passed on" begin
    failure = UInt8[]
    Inferry.put_number!(failure, Inferry.ERROR.code, 8)
    Inferry.put_number!(failure, Inferry.ERROR.retry_after_milliseconds, 10)
    busy = "HTTP/1.1 429 Too Many Requests\r\nContent-Length: $(length(failure))\r\n\r\n" * String(failure)
    head = withenv("TRACEPARENT" => "00-1-2-01") do
        with_canned_reply(() -> @test_throws("is not HTTP", Inferry.sync()), busy, "220 ready\r\n")
    end
    @test occursin("traceparent: 00-1-2-01\r\n", head) && occursin("inferry-format: 1\r\n", head)
end

@testset "Downloads carries the same messages" begin
    server, request, body = Inferry.Server(ENV["INFERRY_URL"], ""), UInt8[], UInt8[]
    Inferry.put_string!(request, Inferry.FIND_MODULES_REQUEST.keys, "no such hint")
    downloads = Base.require_stdlib(Inferry.DOWNLOADS)
    @test invokelatest(Inferry.post_with_downloads!, downloads, server, "/v1/modules/find", request, body) == 200
    @test body == Inferry.post(server, "/v1/modules/find", request).bytes == [0x0a, 0x00]
end

@testset "a server that has lost its database" begin
    url = with_server(url -> (@test outcome(+, 1, 2) == 3; url))
    with_server(; address = String(chopprefix(url, "http://"))) do _
        @test outcome(-, 1, 2) == -1
    end
end
