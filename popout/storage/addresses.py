"""Which network addresses a URL may lead to."""

import ipaddress
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address

_METADATA = tuple(map(ipaddress.ip_network, ("fd00:ec2::/32", "fd20:ce::254", "100.100.100.200")))
"""Where AWS, Google and Alibaba serve a machine's credentials outside the link-local ranges."""
_HOLD_IPV4 = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))


class ForbiddenAddressError(Exception):
    """A URL leads where it may not. The message says why."""


def resolve(host: str) -> list[str]:
    """Look up a host's IP addresses."""
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def check_addresses(addresses: Iterable[str], from_public: bool) -> bool:
    """Refuse a host with these IP addresses if need be, and tell whether it is public.

    `from_public` says that a public host has named it, in a list or in a redirect.
    """
    parsed = list(map(_parse, addresses))
    if any(it.is_link_local or any(it in block for block in _METADATA) for it in parsed):
        raise ForbiddenAddressError("it leads to a link-local address")
    public = [it.is_global and not it.is_multicast for it in parsed]
    if from_public and not all(public):
        raise ForbiddenAddressError("a public host sent it to a private address")
    return any(public)


def _parse(text: str) -> IPv4Address | IPv6Address:
    """Parse an address. An IPv4 one inside an IPv6 one is where the packets end up."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if any(address in block for block in _HOLD_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
