"""Runs the real gateway, and asks it with the target exactly as it is written."""

import http.client
import json
import socket
import subprocess
from collections import namedtuple


class Answer(namedtuple("Answer", "status body headers")):
    def json(self):
        return json.loads(self.body)


def fetch(address, target, headers=(), method="GET"):
    connection = http.client.HTTPConnection("gateway" if address.startswith("unix:") else address)
    if address.startswith("unix:"):
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(address[5:])
    connection.request(method, target, headers=dict(headers))
    response = connection.getresponse()
    answer = Answer(response.status, response.read(), dict(response.headers))
    connection.close()
    return answer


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

    def get(self, target, project="P", method="GET", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return fetch(self.address, target, {**({"X-Project-Id": project} if project else {}), **headers}, method)

    def refusals(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def stop(self):
        self.process.kill()
        self.process.communicate()
