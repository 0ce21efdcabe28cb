"""The MCP server `coda`, as an agent starts it: `relay.py SOCKET`.

It runs inside the sandbox, so it only joins its stdio to the bridge's socket.
"""

import contextlib
import os
import socket
import sys
import threading


def send_input(bridge: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            bridge.sendall(data)
        bridge.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt, ConnectionError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        threading.Thread(target=send_input, args=(connection,), daemon=True).start()
        while received := connection.recv(1 << 16):
            sys.stdout.buffer.write(received)
            sys.stdout.buffer.flush()
