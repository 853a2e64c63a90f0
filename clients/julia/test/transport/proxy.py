"""A reverse proxy on loopback that answers in unusual but legal ways. It prints its port.

Usage: proxy.py UPSTREAM_PORT [CERTIFICATE KEY]

The first segment of a request's path picks the behaviour, and the rest goes upstream:

plain     passes the reply on
interim   sends `103 Early Hints` first
close     gives no length, and ends the body by closing the connection
slow-N    waits N seconds first, except for a probe
cut       breaks off the first reply to a batch halfway
held      sends half of the reply, and the rest after a request for /release
port      replies with the client's own port, which tells its connections apart

It answers 502 if the upstream server is gone. It also acts as a forward proxy, for any host, to the same upstream.
"""

import contextlib
import http.client
import http.server
import ssl
import sys
import threading
import time
import urllib.parse

RELEASED, WAS_CUT = threading.Event(), threading.Event()


class Proxy(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        # Clients hang up on purpose in these tests.
        with contextlib.suppress(OSError):
            super().handle()

    def ask_upstream(self, route: str, message: bytes) -> tuple[int, bytes]:
        upstream = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        try:
            upstream.request("POST", route, message, {"content-type": self.headers["content-type"]})
            reply = upstream.getresponse()
            return reply.status, reply.read()
        except OSError:
            return 502, b"no upstream"
        finally:
            upstream.close()

    def do_POST(self) -> None:
        _, way, path = urllib.parse.urlsplit(self.path).path.split("/", 2)
        message = self.rfile.read(int(self.headers["content-length"]))
        if path == "release":
            RELEASED.set()
        if way == "port" or path == "release":
            status, body = 200, str(self.client_address[1]).encode()
        else:
            status, body = self.ask_upstream(f"/{path}", message)

        if way == "interim":
            self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nlink: </style.css>; rel=preload\r\n\r\n")
        if way.startswith("slow-") and path != "v1/probe":
            time.sleep(float(way.removeprefix("slow-")))
        self.send_response(status)
        self.send_header(*(("connection", "close") if way == "close" else ("content-length", str(len(body)))))
        self.end_headers()
        half = len(body) // 2
        self.wfile.write(body[:half])
        is_cut = way == "cut" and path == "v1/compile/batch" and not WAS_CUT.is_set()
        if is_cut or (way == "held" and not RELEASED.wait(120)):
            WAS_CUT.set()
            self.close_connection = True
        else:
            self.wfile.write(body[half:])


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Proxy)
    if len(sys.argv) > 2:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[2], sys.argv[3])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
