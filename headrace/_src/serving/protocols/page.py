"""The page at the root of the REST port."""

from __future__ import annotations

import base64
import functools
import hashlib
from importlib import resources

from headrace._src.serving.protocols.http_messages import Headers


@functools.cache
def content() -> tuple[bytes, Headers]:
    """One document and its headers, which let it run only its own script and reach only us."""
    folder = resources.files(__package__) / "web"
    html, policy = (folder / "page.html").read_bytes(), b"default-src 'none'; connect-src 'self'"
    for tag, name in ((b"style", "page.css"), (b"script", "page.js")):
        text = b"\n".join((folder / name).read_bytes().splitlines())
        html = html.replace(b"<%b>" % tag, b"<%b>%b" % (tag, text))
        policy += b"; %b-src 'sha256-%b'" % (tag, base64.b64encode(hashlib.sha256(text).digest()))
    policy += b"; img-src data:; frame-ancestors 'self'"
    return html, (
        (b"content-type", b"text/html; charset=utf-8"),
        (b"content-security-policy", policy),
    )
