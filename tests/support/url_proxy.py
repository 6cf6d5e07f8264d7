"""An HTTPS proxy that lets unmodified clients reach ministack's function URLs.

ministack hands out addresses like `https://ID.lambda-url.us-east-1.on.aws/`, but serves them as
plain HTTP on its own port. This proxy ends the TLS and passes the bytes there, and nowhere else.
"""

import contextlib
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit

import trustme

# `sam delete` takes only an address that starts as S3's own do.
S3_HOST = "s3.test"


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():  # the CONNECT request
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.connection, server_side=True) as client,
            socket.create_connection(self.server.upstream) as upstream,
        ):
            peers = {client: upstream, upstream: client}
            for peer in peers:
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select(list(peers), [], [])[0]:
                    # More than a TLS record holds, so nothing stays buffered unseen by select.
                    if not (data := source.recv(65536)):
                        return
                    peers[source].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


@contextlib.contextmanager
def function_url_proxy(endpoint, region, directory):
    """Run the proxy and give the environment variables that send a client through it."""
    authority = trustme.CA()
    certificate = directory / "authority.pem"
    authority.cert_pem.write_to_path(certificate)
    with Proxy(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.upstream = ("127.0.0.1", urlsplit(endpoint).port)
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(f"*.lambda-url.{region}.on.aws", S3_HOST).configure_cert(proxy.tls)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            address = f"http://127.0.0.1:{proxy.server_address[1]}"
            yield {
                "HTTPS_PROXY": address,
                "https_proxy": address,
                "NO_PROXY": "127.0.0.1,localhost",
                "no_proxy": "127.0.0.1,localhost",
                "SSL_CERT_FILE": str(certificate),
                "CURL_CA_BUNDLE": str(certificate),
            }
        finally:
            proxy.shutdown()
