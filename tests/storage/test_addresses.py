"""The rules on addresses. No connection is opened."""

import asyncio
from types import SimpleNamespace

import pytest
from yarl import URL

from popout.storage import web
from popout.storage.addresses import ForbiddenAddressError, check_addresses

PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]
PRIVATE = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "::1"]
PRIVATE += ["::", "fc00::1", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:c0a8:101::", "224.0.0.1"]
LINK_LOCAL = ["169.254.0.7", "fe80::1%eth0", "::ffff:169.254.0.7", "64:ff9b::a9fe:7", "fd00:ec2::7"]


@pytest.mark.parametrize("from_public", [False, True])
def test_public_addresses_are_allowed_and_link_local_ones_never(from_public):
    assert all(check_addresses([address], from_public) for address in PUBLIC)
    for address in LINK_LOCAL:
        with pytest.raises(ForbiddenAddressError, match="link-local"):
            check_addresses([PUBLIC[0], address], from_public)


@pytest.mark.parametrize("address", PRIVATE)
def test_only_a_public_host_may_not_lead_to_a_private_one(address):
    assert not check_addresses([address], from_public=False)
    with pytest.raises(ForbiddenAddressError, match="private"):
        check_addresses([PUBLIC[0], address], from_public=True)


def reached(*hops):
    """The hosts that the client's guard lets through, of these with their answers' statuses."""
    passed = []

    async def follow():
        guard = web._Guard()
        for host, status in hops:

            async def send(request, status=status):
                passed.append((await guard.resolve(request.url.raw_host))[0]["host"])
                return SimpleNamespace(status=status)

            try:
                await guard(SimpleNamespace(url=URL(f"http://{host}/"), proxy=None), send)
            except ForbiddenAddressError:
                return

    asyncio.run(follow())
    return passed


def test_the_client_judges_each_hop_by_what_its_name_resolves_to():
    public, private = PUBLIC[0], "10.1.2.3"
    assert reached((private, 302), (private, 302), (public, 200)) == [private, private, public]
    assert reached((private, 302), (public, 302), (private, 200)) == [private, public]
    assert reached((public, 200), (private, 200)) == [public, private], "that is no redirect"
    assert reached((public, 307), ("localhost", 200)) == [public]
    assert reached((private, 302), ("2851995655", 200)) == [private], "169.254.0.7, as a number"
