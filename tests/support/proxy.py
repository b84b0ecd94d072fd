"""A TCP proxy on loopback that can go silent, as a firewall does when it forgets a connection."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        born_in = self.server.era
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            other = {self.request: far, far: self.request}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    data = end.recv(65536)
                    if not data:
                        return
                    if self.server.era == born_in:
                        other[end].sendall(data)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    era = 0

    def forget_connections(self):
        """Those that are open swallow all that they get. New ones work."""
        self.era += 1


@contextmanager
def proxy_to(port):
    with _Proxy(("127.0.0.1", 0), _Handler) as proxy:
        proxy.target = "127.0.0.1", port
        proxy.address = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
