"""Parties behind an HTTP proxy or a firewall that routes by name. The proxy is the test's own, on
loopback, and connects only to the ports of the test's parties."""

import base64
import contextlib
import socket
import socketserver
import ssl
import threading

from parties import PartyTest, entry
from relay import free_port
from scenes import SCENES


def copy(source, sink, seen):
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            seen += chunk
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


class Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self.request.recv(1)):
            head += byte
        self.server.heads.append(head.decode())
        port = self.server.routes.get(head.decode().partition(" ")[2].partition(" ")[0])
        with contextlib.suppress(OSError):
            if self.server.login not in head:
                self.request.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            elif port is None:
                self.request.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            else:
                with socket.create_connection(("127.0.0.1", port)) as far:
                    self.request.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    back = (far, self.request, bytearray())
                    threading.Thread(target=copy, args=back, daemon=True).start()
                    copy(self.request, far, self.server.carried)


class Proxied(PartyTest):
    def setUp(self):
        super().setUp()
        self.proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
        self.proxy.daemon_threads = True
        self.proxy.heads, self.proxy.carried, self.proxy.login = [], bytearray(), b""
        self.proxy.routes = {"bureau.test:443": self.ports["host"]}
        self.proxy.routes[f"127.0.0.1:{self.ports['arbiter']}"] = self.ports["arbiter"]
        threading.Thread(target=self.proxy.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(self.proxy.server_close)
        self.addCleanup(self.proxy.shutdown)
        self.address = f"127.0.0.1:{self.proxy.server_address[1]}"
        entry(self.job, "guest")["address"] = None
        self.others = [self.greet(name) for name in ("arbiter", "host")]
        self.behind = self.changed("host", address="bureau.test:443")

    def greet(self, name, job=None, **environment):
        program = ["env", *(f"{key}={value}" for key, value in environment.items()), SCENES]
        return self.start(name, "greet", job=job, program=program)

    def finish(self, guest):
        for party in [guest, *self.others]:
            self.assertIn("greeted", party.ends())
        return {head.split()[1] for head in self.proxy.heads if head}

    def test_the_job_s_proxy_carries_tls_that_names_the_partner(self):
        job = self.behind | {"proxy": f"http://{self.address}"}
        self.assertEqual(self.finish(self.greet("guest", job)), set(self.proxy.routes))
        self.assertIn(b"\0\0\x0bbureau.test", self.proxy.carried)  # the name, as SNI spells it
        for words in (b"127.0.0.1", b"vfl-tls"):
            self.assertNotIn(words, self.proxy.carried)

    def test_the_environment_s_proxy_gets_its_login_and_spares_no_proxy(self):
        self.proxy.login = b"Proxy-Authorization: Basic " + base64.b64encode(b"ann:s@cret")
        refused = self.greet("guest", self.behind, https_proxy=f"ann:wrong@{self.address}")
        refused.says("the proxy .* answers 407 .*give its login")
        refused.kill()
        self.assertNotIn("wrong", refused.printed())
        self.proxy.heads.clear()
        proxy = f"http://ann:s%40cret@{self.address}/"
        guest = self.greet("guest", self.behind, https_proxy=proxy, no_proxy="a.test,127.0.0.0/8")
        self.finish(guest)
        logged_in = [head for head in self.proxy.heads if self.proxy.login.decode() in head]
        self.assertEqual({head.split()[1] for head in logged_in}, {"bureau.test:443"})

    def test_none_ignores_the_environment(self):
        guest = self.greet("guest", self.job | {"proxy": "none"}, https_proxy=self.address)
        self.assertEqual(self.finish(guest), set())

    def test_a_proxy_that_is_wrong_is_named(self):
        away = self.greet("guest", self.behind | {"proxy": f"127.0.0.1:{free_port()}"})
        away.says("cannot reach the proxy 127.0.0.1:.*refused")
        for proxy, cause in ((f"ann:secret@{self.address}", "login"), ("socks5://a", "HTTP proxy")):
            printed = self.greet("guest", self.behind | {"proxy": proxy}).ends(2)
            self.assertIn(cause, printed)
            self.assertNotIn("secret", printed)

    def test_a_failed_handshake_shows_openssl_s_cause(self):
        host = self.others[1]
        host.says("listening")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        with socket.create_connection(("127.0.0.1", self.ports["host"])) as line:
            self.assertRaises(OSError, context.wrap_socket, line)
        host.says("handshake failed: unsupported protocol")
