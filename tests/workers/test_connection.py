"""TLS and API keys. The development server has neither, so a TLS proxy stands before it."""

import contextlib
import socket
import ssl
import subprocess
import threading

import pytest

from codabot.config.workers import WorkerSettings
from codabot.tasks.errors import CodaError
from codabot.workers.temporal import TemporalClient, Unreachable
from tests.support.waiting import need

NAME = "temporal.test"


def certificate(folder, name, *signing):
    command = [
        need("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *signing]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


def pump(source, target, seen):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            seen += data
            target.sendall(data)


@pytest.fixture
def proxy(temporal, tmp_path):
    """Settings that reach Temporal with a client certificate, and the bytes that clients have sent."""
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    signed += ["-addext", f"subjectAltName=DNS:{NAME}"]
    ca, _ = certificate(tmp_path, "ca")
    cert, key = certificate(tmp_path, "client", *signed)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    context.load_cert_chain(*certificate(tmp_path, "server", *signed))
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    seen = bytearray()

    def serve():
        while listener.fileno() > 0:
            with contextlib.suppress(OSError):
                client = context.wrap_socket(listener.accept()[0], server_side=True)
                server = socket.create_connection(("127.0.0.1", temporal.port))
                for ends in ((client, server, seen), (server, client, bytearray())):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        tls = {"ca": ca, "cert": cert, "key": key, "server_name": NAME}
        yield {"temporal": f"127.0.0.1:{listener.getsockname()[1]}", "tls": tls}, seen


def test_mutual_tls_connects_and_carries_the_api_key(proxy, monkeypatch):
    from hpack.huffman import HuffmanEncoder
    from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

    settings, seen = proxy
    monkeypatch.setenv("TEMPORAL_API_KEY", "made-up-temporal-key")
    TemporalClient(WorkerSettings(**settings)).check()
    assert HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH).encode(b"Bearer made-up-temporal-key") in seen


def test_a_server_that_no_known_authority_vouches_for_is_sent_nothing(proxy):
    settings, seen = proxy
    with pytest.raises(Unreachable, match="can't be reached"):
        TemporalClient(WorkerSettings(**settings | {"tls": "True"})).check()
    assert not seen


def test_a_missing_namespace_or_certificate_is_named(temporal, tmp_path):
    with pytest.raises(CodaError, match="has no namespace `elsewhere`"):
        TemporalClient(WorkerSettings(temporal=temporal.address, namespace="elsewhere")).check()
    with pytest.raises(CodaError, match=r"ca\.pem can't be read"):
        TemporalClient(WorkerSettings(temporal=temporal.address, tls={"ca": tmp_path / "ca.pem"})).check()
