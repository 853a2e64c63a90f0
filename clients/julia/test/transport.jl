# What the client does with a server that is absent, slow, frozen, foreign, forgetful or behind a proxy.

using Sockets

"Runs `body()` against a server that gives each request the next reply, a byte at a time. Gives the last one's head."
function with_canned_reply(body, replies::String...)
    port, listener = listenany(ip"127.0.0.1", 0)
    serving = @async map(replies) do reply
        socket = accept(listener)
        head = readuntil(socket, "\r\n\r\n")
        read(socket, parse(Int, match(r"content-length: (\d+)"i, head)[1]))
        # The client hangs up as soon as it sees that a reply is not HTTP.
        startswith(reply, "HTTP") ? foreach(byte -> write(socket, byte), codeunits(reply)) : write(socket, reply)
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

tool(name) = readchomp(`$REPOSITORY/scripts/tool $name`)
port_of(url) = match(r":(\d+)$", url)[1]

"Runs `body(port)` beside `transport/proxy.py`."
function with_proxy(body, upstream = ENV["INFERRY_URL"], tls::Cmd = ``)
    process = open(`$(tool("python3")) $(@__DIR__)/transport/proxy.py $(port_of(upstream)) $tls`)
    try
        body(parse(Int, readline(process)))
    finally
        kill(process)
    end
end

server_at(url; timeouts...) = Inferry.Server(url, "", Inferry.Timeouts(; timeouts...))

"Whether a small request, which needs no world, gets the right reply."
function answers(server, on_data = Returns(nothing))
    request = UInt8[]
    Inferry.put_string!(request, Inferry.FIND_MODULES_REQUEST.keys, "no such hint")
    return Inferry.post(on_data, server, "/v1/modules/find", request).bytes == [0x0a, 0x00]
end

const DISTINCT_CALLS = [(identity, type) for type in (Int8, Char, String, Float32, Symbol, UInt)]

"Whether each of several compiles gets its own answer from the server at `url`, one at a time and in a batch."
function compiles_through(url)
    withenv("INFERRY_URL" => url) do
        singly = [only(Inferry.return_types(f, (type,))) for (f, type) in DISTINCT_CALLS]
        batch = Inferry.code_ircode_batch(Any[Tuple{typeof(f),type} for (f, type) in DISTINCT_CALLS])
        singly == last.(only.(batch)) == last.(DISTINCT_CALLS)
    end
end

"Runs `body()` while the process is stopped."
function while_frozen(body, process)
    run(`sh -c 'kill -STOP $0' $(getpid(process))`)
    try
        body()
    finally
        run(`sh -c 'kill -CONT $0' $(getpid(process))`)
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
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort" => "cannot reach",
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

with_proxy() do port
    proxy = "http://127.0.0.1:$port"

    @testset "a proxy whose replies are `$way`" for way in ("interim", "close", "cut")
        @test compiles_through("$proxy/$way")
    end

    @testset "a slow reply is waited for while probes are answered" begin
        @test answers(server_at("$proxy/slow-4"; probe = 0.1, silence = 2.0))
    end

    @testset "a reply is read as it arrives" begin
        server, sizes = server_at("$proxy/held"), Int[]
        @test answers(server, body -> (push!(sizes, length(body)); Inferry.post(server, "/release", UInt8[])))
        @test sizes == [1, 2]
    end

    @testset "a connection is kept" begin
        server = server_at("$proxy/port")
        @test allequal(Inferry.text(Inferry.post(server, "/", UInt8[])) for _ in 1:3)
    end

    @testset "a waiting request lets other tasks run, unless it is told not to" begin
        server = server_at("$proxy/slow-0.2"; probe = 0.05)
        for (waiting, switches) in ((request -> request(), true), (Inferry.without_task_switches, false))
            other = @async nothing
            was_answered, has_switched = waiting(() -> (answers(server), istaskstarted(other)))
            @test was_answered && has_switched == switches
        end
        other = @async nothing
        @test !Inferry.without_task_switches(() -> (Inferry.pause(0.05); istaskstarted(other)))
    end

    @testset "proxy variables apply to every host but this machine" begin
        own_port = port_of(ENV["INFERRY_URL"])
        withenv("http_proxy" => proxy, "no_proxy" => nothing, "NO_PROXY" => nothing) do
            @test answers(server_at("http://inferry.invalid/plain"))
            # The proxy would take `v1` for a behaviour. `localhost` is also ::1, where the server does not listen.
            for host in ("127.0.0.1", "localhost")
                @test answers(server_at("http://$host:$own_port"))
            end
        end
        @test all(Inferry.is_loopback, ["[::1]", "127.8.0.1", "0.0.0.0", "[::ffff:127.0.0.1]", "a.LOCALHOST"])
        @test !any(Inferry.is_loopback, ["127.0.0.1.example", "notlocalhost", "localhost.example", "[1::1]"])
    end
end

with_proxy() do port
    @testset "a blocked request stops neither the collector nor Ctrl-C" begin
        # The proxy holds back half of the reply, so the request can end only by the interrupt.
        program = """
            Base.exit_on_sigint(false)
            server, waiting = Inferry.Server("http://127.0.0.1:$port/held", ""), Threads.Atomic{Bool}(false)
            Threads.@spawn begin
                while !waiting[]; Libc.systemsleep(0.01); GC.safepoint(); end
                GC.gc(false)
                @ccall kill(getpid()::Cint, Base.SIGINT::Cint)::Cint
            end
            request() = Inferry.post(_ -> waiting[] = true, server, "/v1/modules/find", [0x0a, 0x01, 0x61])
            try Inferry.without_task_switches(request) catch err; print(typeof(err)) end
            print(" ", sizeof(Inferry.post(server, "/release", UInt8[])) > 0)
            """
        @test in_new_process(program, `--threads=1,1`) == "InterruptException true"
    end
end

@testset "TLS" begin
    folder = mktempdir()
    certificate, key = joinpath(folder, "own.pem"), joinpath(folder, "own.key")
    subject = `-subj /CN=own -addext subjectAltName=DNS:localhost`
    run(pipeline(`$(tool("openssl")) req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes $subject
        -keyout $key -out $certificate`; stderr = devnull))
    with_server(; options = `--tls-cert $certificate --tls-key $key`) do url
        by_name, by_address = ("https://$host:$(port_of(url))" for host in ("localhost", "127.0.0.1"))
        @test_throws ["certificate", "JULIA_SSL_CA_ROOTS_PATH"] answers(server_at(by_name))
        @test withenv(() -> answers(server_at(by_address)), "JULIA_SSL_NO_VERIFY_HOSTS" => "127.0.0.1")
        withenv("JULIA_SSL_CA_ROOTS_PATH" => certificate) do
            @test answers(server_at(by_name))
            @test_throws "certificate" answers(server_at(by_address))
        end
    end
    with_proxy(ENV["INFERRY_URL"], `$certificate $key`) do port
        withenv("JULIA_SSL_CA_ROOTS_PATH" => nothing, "SSL_CERT_FILE" => certificate) do
            @test compiles_through("https://localhost:$port/interim")
            @test answers(server_at("https://localhost:$port/slow-0.5"; probe = 0.1))
        end
    end
end

@testset "a request that is too large gets the server's reason" begin
    with_server(; options = `--max-body 1`) do url
        server = server_at(url)
        refusal = @test_throws Inferry.InferryError Inferry.post(server, "/v1/worlds", zeros(UInt8, 50_000_000))
        @test refusal.value.reason == "BODY_TOO_LARGE"
        @test answers(server)
    end
end

@testset "a server that freezes, restarts and stops" begin
    process, url = start_server()
    with_proxy(url) do port
        urls = [url, "http://127.0.0.1:$port/plain"]
        patient, impatient = server_at.(urls; retry = 600.0), server_at.(urls; retry = 0.2)
        try
            @test all(answers, [patient; impatient])
            waiting = while_frozen(process) do
                requests = [@async answers(server) for server in patient]
                for server in server_at.(urls; probe = 0.1, silence = 0.5)
                    @test_throws "answered neither the request nor a probe" answers(server)
                end
                requests
            end
            @test all(fetch, waiting)

            kill(process, Base.SIGKILL)
            wait(process)
            waiting = [@async answers(server) for server in patient]
            @test_throws ["cannot reach", "still running"] answers(impatient[1])
            @test_throws "status 502" answers(impatient[2])
            @test !any(istaskdone, waiting)
            process, _ = start_server(; address = String(chopprefix(url, "http://")))
            @test all(fetch, waiting)
        finally
            kill(process)
        end
    end
end

@testset "a server that has lost its database" begin
    url = with_server(url -> (@test outcome(+, 1, 2) == 3; url))
    with_server(; address = String(chopprefix(url, "http://"))) do _
        @test outcome(-, 1, 2) == -1
    end
end
