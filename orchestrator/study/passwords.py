"""Keeping a tracking URI's password out of everything else."""

import os
import re
from urllib.parse import quote, unquote

# Up to the last "@", because people paste passwords without escaping them.
_BEFORE_HOST = re.compile(r"^(\s*[\w+.-]+://[^/:\[]*|[^/:]+(?!://)):(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"((?:[?&;]|%3B)\w*(?:password|passwd|pwd|token)(?:=|%3D))([^&;]*)", re.I)


def redact(uri: str) -> str:
    """Return the URI without its password."""
    return _IN_QUERY.sub(r"\1", _BEFORE_HOST.sub(r"\1@", uri))


def with_password(uri: str) -> str:
    """Give a redacted URI its password back, where MLFLOW_TRACKING_URI holds it."""
    from_environment = os.environ.get("MLFLOW_TRACKING_URI", "")
    return from_environment if redact(from_environment) == uri else uri


def escaped(uri: str) -> str:
    """Escape the password, or a parser would take part of it for the host and print that."""
    return _BEFORE_HOST.sub(lambda m: f"{m[1]}:{quote(unquote(m[2]), safe='')}@", uri)


def scrub(text: str, uri: str) -> str:
    """Remove every spelling of the password in `uri` from `text`."""
    for match in (*_BEFORE_HOST.finditer(uri), *_IN_QUERY.finditer(uri)):
        plain = unquote(match[2])
        for spelling in sorted({match[2], plain, quote(plain, safe="")}, key=len, reverse=True):
            if spelling:
                text = text.replace(f":{spelling}@", "@").replace(spelling, "***")
    return text
