"""A small internet for the calling process: a network namespace with no route out, and servers that log."""

import ctypes
import fcntl
import http.server
import json
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from pathlib import Path

PUBLIC, OTHER, PRIVATE, PUBLIC_6 = "192.0.2.10", "192.0.2.20", "10.1.0.5", "2001:db8::10"
NAME_SERVER = "127.0.0.53"
NEW_USER, NEW_NETWORK, NEW_MOUNTS = 0x10000000, 0x40000000, 0x20000
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    assert result == 0, os.strerror(ctypes.get_errno())


def enter_namespaces():
    """Before any thread starts. An ordinary user keeps the new capabilities until an exec."""
    uid, gid = os.geteuid(), os.getegid()
    checked(libc.unshare(NEW_NETWORK | NEW_MOUNTS | (NEW_USER if uid else 0)))
    if uid:
        for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
            Path("/proc/self", name).write_text(text)
    checked(libc.mount(None, b"/", None, 0x4000 | 1 << 18, None))  # recursively private
    with socket.socket() as four, socket.socket(socket.AF_INET6) as six:
        fcntl.ioctl(four, 0x8914, struct.pack("16sH14x", b"lo", 1))  # up
        for number, address in enumerate([PUBLIC, OTHER, PRIVATE]):
            for request, value in (0x8916, address), (0x891c, "255.255.255.255"):
                fcntl.ioctl(four, request, struct.pack("16sH2x4s8x", b"lo:%d" % number, 2, socket.inet_aton(value)))
        fcntl.ioctl(six, 0x8916, struct.pack("16sII", socket.inet_pton(socket.AF_INET6, PUBLIC_6), 128, 1))


def cover(path, source, text):
    """Shows the text at that path, to this process and its children."""
    source.write_text(text)
    checked(libc.mount(bytes(source), path.encode(), None, 0x1000, None))


def serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class Server(socketserver.ThreadingTCPServer):
    address_family, allow_reuse_address, request_queue_size = socket.AF_INET6, True, 2048

    def handle_error(self, request, client_address):
        pass  # clients are cut off on purpose


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        end = query.index(0, 12)
        labels, at = [], 12
        while at < end:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[end + 2]
        internet = self.server.internet
        internet.lookups.append(name)
        known = internet.zone.get(name, [PUBLIC])
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        found = [each for each in (known(kind) if callable(known) else known) if (":" in each) == (kind != 1)]
        records = [socket.inet_pton(family, each) for each in found]
        channel.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, len(records), 0, 0) + query[12:end + 5] + b"".join(
            struct.pack(">3HIH", 0xc00c, kind, 1, 0, len(raw)) + raw for raw in records), self.client_address)


class Web(http.server.BaseHTTPRequestHandler):
    """Answers with the request as JSON, but for the paths and hosts in `Internet.routes`, and the files beneath /files.

    With `Internet.tokens`, a file needs one of those as the request's Authorization.
    """

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        self.internet = self.server.internet
        self.address = self.request.getsockname()[0].removeprefix("::ffff:")
        self.internet.connections.append((self.address, self.server.server_address[1]))
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = self.internet.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        assert self.rfile.readline() == b"\r\n"
        return body

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def answer(self):
        path = self.path.partition("?")[0]
        request = {"address": self.address, "method": self.command, "path": self.path, "headers": dict(self.headers),
                   "body": self.body().decode("latin-1")}
        self.internet.requests.append(request)
        if route := self.internet.routes.get(path) or self.internet.routes.get(self.headers["Host"]):
            self.request_body = request["body"].encode("latin-1")
            route(self)
        elif self.internet.tokens and path.startswith("/files/") and (
                self.headers["Authorization"] not in self.internet.tokens):
            self.send(b"", 401, **{"WWW-Authenticate": "Basic"})
        elif path.startswith("/files/"):
            file = self.internet.top / path[1:]
            file = file / "index.html" if file.is_dir() else file
            kind = {"Content-Type": "text/html" if file.suffix == ".html" else "application/octet-stream"}
            self.send(file.read_bytes(), **kind) if file.exists() else self.send(b"", 404)
        else:
            self.send(json.dumps(request).encode())


class Echo(socketserver.BaseRequestHandler):
    """Speaks first, as SSH does."""

    def handle(self):
        self.server.internet.connections.append((self.request.getsockname()[0].removeprefix("::ffff:"), 7))
        self.request.sendall(b"hello\n")
        while piece := self.request.recv(1 << 16):
            self.request.sendall(piece)


class Datagrams(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.internet.datagrams.append(self.request[0])
        self.request[1].sendto(self.request[0], self.client_address)


class Internet:
    """Every name leads to PUBLIC, unless `zone` has a list of addresses for it, or a function of the query's type."""

    def __init__(self, top):
        self.top = top
        self.zone, self.routes, self.tokens = {}, {}, []
        self.lookups, self.connections, self.requests, self.datagrams = [], [], [], []
        (top / "files").mkdir()
        cover("/etc/resolv.conf", top / "resolv.conf", f"nameserver {NAME_SERVER}\n")
        cover("/etc/hosts", top / "hosts", f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n"
                                           f"{OTHER} first.hosts.test second.hosts.test third.hosts.test\n")
        self.authority = top / "authority.pem"
        self.openssl("-keyout", "authority.key", "-out", self.authority, "-subj", "/CN=test authority",
                     "-addext", "keyUsage=keyCertSign")
        self.certify()
        for server in [socketserver.ThreadingUDPServer((NAME_SERVER, 53), Names),
                       socketserver.ThreadingUDPServer((PUBLIC, 443), Datagrams), Server(("::", 7), Echo),
                       *(Server(("::", port), Web) for port in (80, 443, 8000))]:
            server.internet = self
            serve(server)

    def openssl(self, *words):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                        *words], cwd=self.top, check=True, capture_output=True)

    def certify(self, *more_names):
        names = ",".join(f"DNS:{name}" for name in ("*.example.test", "*.hosts.test", *more_names))
        self.openssl("-keyout", "server.key", "-out", "server.pem", "-subj", "/CN=server", "-CA", self.authority,
                     "-CAkey", "authority.key", "-addext", f"subjectAltName={names},IP:{PUBLIC}",
                     "-addext", "basicConstraints=CA:FALSE")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.top / "server.pem", self.top / "server.key")

    def reset(self):
        for each in (self.zone, self.routes, self.tokens, self.lookups, self.connections, self.requests,
                     self.datagrams):
            each.clear()

    def seen(self):
        return [(each["method"], each["headers"]["Host"], each["path"]) for each in self.requests]
