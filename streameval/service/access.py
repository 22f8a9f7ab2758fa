"""Who may use the service: the token, and the guards against web pages from elsewhere."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from streameval.errors import InputError, in_flags, show

_SHORTEST_TOKEN = 16


class Refusal(InputError):
    """A request that is refused, with the HTTP `status` and the JSON `body` of its answer."""

    def __init__(self, status: int, message: str, **details: object) -> None:
        super().__init__(message)
        self.status, self.body = status, {"error": in_flags(message), **details}


@dataclass(frozen=True)
class Access:
    """The address to listen on, and the token that any but a loopback address needs."""

    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise InputError(
                f"--host {show(self.host)} can be reached from other machines, so it needs a "
                "token; set STREAMEVAL_TOKEN"
            )
        if self.token is not None and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", self.token):
            raise InputError(
                f"the token must be at least {_SHORTEST_TOKEN} ASCII characters with no spaces; "
                "make one with: openssl rand -hex 24"
            )

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        """Raise a Refusal unless a request with these headers, named in lower case, may go on."""
        host = headers.get("host", "").lower()
        if self.token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(), self.token.encode())
            if not (is_right and scheme.lower() == "bearer"):
                raise Refusal(401, "send the token, as the header 'Authorization: Bearer TOKEN'")
        elif not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            # Any site can point a name of its own at 127.0.0.1, and so become the same origin.
            raise Refusal(
                403, "with no token set, the Host must be localhost or a loopback address"
            )
        if method not in ("GET", "HEAD") and _is_cross_origin(host, headers):
            raise Refusal(403, "a web page from another origin may not post here")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_cross_origin(host: str, headers: Mapping[str, str]) -> bool:
    """Return whether a browser sent the request from a page of another origin.

    Browsers send the two headers that are read here, and a page can neither set nor remove them.
    """
    own = (None, f"http://{host}", f"https://{host}")
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin") not in own or site not in ("none", "same-origin")
