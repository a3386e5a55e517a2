"""A real S3 server on loopback, behind a relay that counts what it sends."""

import contextlib
import os
import socket
import socketserver
import subprocess
import threading
import time

import boto3
import botocore.config


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target = ("127.0.0.1", port)
        self.sent = []  # The size of each piece from the server.
        self.requests = []


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self._forward, args=[upstream], daemon=True).start()
            with contextlib.suppress(OSError):
                while data := upstream.recv(1 << 18):
                    self.server.sent.append(len(data))
                    self.request.sendall(data)

    def _forward(self, upstream):
        with contextlib.suppress(OSError):
            while data := self.request.recv(1 << 18):
                if data.startswith(b"GET "):
                    self.server.requests.append(data.split(b"\r\n")[0])
                upstream.sendall(data)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def s3_server(weed, folder):
    """Gives the relay, once the bucket "bucket" takes objects."""
    services = ["master", "volume", "filer", "s3"]
    ports = dict(
        zip([f"{s}.port{k}" for s in services for k in ("", ".grpc")], _free_ports(8), strict=True)
    )
    command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-s3.port.iceberg=0", "-master.peers=none", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=512", "-volume.max=50"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with (
        open(folder / "log", "wb") as log,
        subprocess.Popen(
            command, env=os.environ | keys, stdout=log, stderr=log, cwd=folder
        ) as server,
        Relay(ports["s3.port"]) as relay,
    ):
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            _make_bucket(ports["s3.port"])
            yield relay
        finally:
            relay.shutdown()
            server.kill()


def _make_bucket(port):
    client = boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id="test",
        aws_secret_access_key="test",
        region_name="us-east-1",
        config=botocore.config.Config(retries={"max_attempts": 0}),
    )
    deadline = time.monotonic() + 90
    while True:
        try:
            with contextlib.suppress(
                client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou
            ):
                client.create_bucket(Bucket="bucket")
            client.put_object(Bucket="bucket", Key="ready", Body=b"yes")
            return
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
