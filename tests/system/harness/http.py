"""One HTTP request, over TCP or a Unix socket, as any user."""

import http.client
import json
import os
import pickle
import socket
from typing import NamedTuple

from .processes import PATIENCE


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path, timeout):
        super().__init__("localhost", timeout=timeout)
        self.socket_path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.socket_path)


def call_as(user, function):
    """Calls function in a child process that is wholly that user."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            try:
                os.setgroups(user.groups)
                os.setgid(user.gid)
                os.setuid(user.uid)
                result = function()
            except Exception as error:
                result = error
            with open(writer, "wb") as pipe:
                pickle.dump(result, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result = pickle.load(pipe)
    os.waitpid(child, 0)
    if isinstance(result, Exception):
        raise result
    return result


def request(address, target, method="GET", body=None, headers=None, user=None, timeout=60):
    """address is a socket's path or (host, port). A body that is a dict or a list is sent as JSON."""
    if user is not None:
        "".encode("idna")  # Loads the codec while the interpreter's files can still be read.
        return call_as(user, lambda: request(address, target, method, body, headers, timeout=timeout))

    headers = dict(headers or {})
    if isinstance(body, (dict, list)):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    if isinstance(address, tuple):
        connection = http.client.HTTPConnection(*address, timeout=timeout * PATIENCE)
    else:
        connection = UnixConnection(address, timeout * PATIENCE)
    try:
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        return Response(reply.status, reply.headers, reply.read())
    finally:
        connection.close()
