"""Runs the real gateway, and asks it with the target exactly as it is written."""

import contextlib
import http.client
import json
import socket
import subprocess
import threading
from collections import namedtuple


class Answer(namedtuple("Answer", "status body headers")):
    def json(self):
        return json.loads(self.body)


@contextlib.contextmanager
def begin(address, target, headers=(), method="GET"):
    """Gives the response once its head has come."""
    connection = http.client.HTTPConnection("gateway" if address.startswith("unix:") else address)
    if address.startswith("unix:"):
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(address[5:])
    with contextlib.closing(connection):
        connection.request(method, target, headers=dict(headers))
        yield connection.getresponse()


def fetch(address, target, headers=(), method="GET"):
    with begin(address, target, headers, method) as response:
        return Answer(response.status, response.read(), dict(response.headers))


def finish(response):
    """The rest of the body, and whether it came whole."""
    try:
        return response.read(), True
    except http.client.IncompleteRead as broken:
        return broken.partial, False


class Gateway:
    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True, **options)
        said = []
        for line in self.process.stderr:
            said.append(line)
            if line.startswith("bulkhead: serving"):
                break
        assert said and said[-1].startswith("bulkhead: serving"), said
        self.address = said[-1].split()[-1]
        self.said = said
        self.reader = threading.Thread(target=said.extend, args=[self.process.stderr], daemon=True)
        self.reader.start()

    def get(self, target, project="P", method="GET", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return fetch(self.address, target, {**({"X-Project-Id": project} if project else {}), **headers}, method)

    def refusals(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def stop(self):
        """Returns all that it has written to stderr."""
        self.process.kill()
        self.process.wait()
        self.reader.join()
        self.process.stderr.close()
        return "".join(self.said)
