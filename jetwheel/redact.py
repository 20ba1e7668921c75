"""Keeps credentials out of logs, messages and wheels."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

_MASK = "***"
_USERINFO = re.compile(r"(?<=://)([^/\s]+)@")
_QUERY_SECRET = re.compile(
    r"(?i)([?&][\w-]*(?:token|key|secret|password|signature|sig)=)[^&\s'\"]+"
)
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(KEY|PASS|PAT|AUTH)$", re.I
)
# Masking a shorter value, such as "1" or "true", would shred the log.
_SHORTEST_SECRET = 6


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def without_credentials(text: str) -> str:
    """Drop the user and password from every URL. An SSH user is an address, and stays."""
    return re.sub(r"(?i)\b(?!ssh:)([a-z][a-z0-9]*://)[^/\s]+@", r"\1", text)


class Redactor:
    """Masks URL credentials, and the secrets of one environment wherever they turn up."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        secrets = {value for name, value in environ.items() if is_secret_name(name)}
        for value in environ.values():
            for userinfo in _USERINFO.findall(value):
                password = userinfo.partition(":")[2]
                secrets |= {password, unquote(password)}
        lines = {line for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted(
            (line for line in lines if len(line) >= _SHORTEST_SECRET), key=len, reverse=True
        )

    def __call__(self, text: str) -> str:
        if "://" in text:
            text = _QUERY_SECRET.sub(rf"\1{_MASK}", _USERINFO.sub(f"{_MASK}@", text))
        for secret in self._secrets:
            text = text.replace(secret, _MASK)
        return text


def redact(text: str) -> str:
    return Redactor(os.environ)(text)
