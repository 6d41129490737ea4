"""Imported by every Python process on a test host, to note whom it tries to reach."""

import socket
import sys

_seen = set()


def _note(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        if event == "socket.connect" and arguments[0].type == socket.SOCK_DGRAM:
            return  # sends nothing: it only asks the kernel for a route
        address = arguments[1][0]
    else:
        return
    if address and address not in _seen:
        _seen.add(address)
        with open("/tmp/contacts.log", "a") as log:
            print(address.decode() if isinstance(address, bytes) else address, file=log)


sys.addaudithook(_note)
