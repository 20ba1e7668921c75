"""The address that a server listens on."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from jetwheel.errors import Refused


@dataclass(frozen=True)
class Address:
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, text: str | None, default_port: int) -> "Address":
        """From IP or IP:PORT. Without either, loopback."""
        try:
            parts = urlsplit(f"//{text or '127.0.0.1'}")
            return cls(ipaddress.ip_address(parts.hostname or ""), parts.port or default_port)
        except ValueError:
            cure = f"Give one of this machine's, as 127.0.0.1:{default_port}."
            raise Refused(f"{text!r} is not an IP address.", cure) from None

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"
