"""Which user of this machine is at the other end of a connection. Linux can tell, through sock_diag(7)."""

import socket
import struct
import sys

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ANY_STATE, _ESTABLISHED = 0xFFFFFFFF, 1
_NO_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_REQUEST = struct.Struct("=BB2xI36s4x8s")  # inet_diag_req_v2: family, protocol, states, both ends, cookie
_ENDS = struct.Struct("!HH16s16s")
_REPLY = struct.Struct("=xB62xI")  # inet_diag_msg: state, user


def user_at(client: Address, server: Address) -> int | None:
    """The id of the user who owns the client's socket. None if it is not on this machine, or nobody can tell."""
    if sys.platform != "linux":
        return None
    try:
        family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
        ends = _ENDS.pack(
            client[1], server[1], *(socket.inet_pton(family, end[0]) for end in (client, server))
        )
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY_STATE, ends, _NO_COOKIE)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.settimeout(1)
            kernel.send(
                _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + request
            )
            reply = kernel.recv(4096)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, user = _REPLY.unpack_from(reply, _HEADER.size)
    return user if state == _ESTABLISHED else None  # a socket that was closed is reported as root's


def own_user(listener: socket.socket) -> int | None:
    """What `user_at` gives for this process. Some kernels and sandboxes do not answer."""
    with socket.socket(listener.family) as probe:
        probe.settimeout(1)
        if probe.connect_ex(listener.getsockname()):
            return None
        return user_at(probe.getsockname()[:2], probe.getpeername()[:2])
