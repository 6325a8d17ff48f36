"""What an anonymous request is: one that carries nothing by which a site could know its sender.

It is closed by default. Whatever is not known to be harmless may be somebody's sign-in.
"""

from __future__ import annotations

from collections.abc import Sequence

# Scripts or a CDN set these to count visitors, and a site's own code does not read them. A
# cookie of consent, language or currency is not one: it changes the page.
HARMLESS_COOKIES = (
    *("_ga", "_ga_*", "_gid", "_gat", "_gat_*", "_gac_*", "_gcl_*", "__utm*", "__gads", "__gpi"),
    *("_pk_id*", "_pk_ses*", "_pk_ref*", "_fbp", "_fbc", "_clck", "_clsk", "_uetsid", "_uetvid"),
    *("__cf_bm", "_cfuvid"),
)
# For SetEnvIfNoCase: the names of headers in which APIs and sign-on proxies say who is asking.
# Browsers send Sec-Fetch-User and User-Agent for everybody.
IDENTIFYING_HEADERS = (
    "^(?!sec-|user-agent$).*"
    "(auth|token|key|secret|session|user|login|mail|nonce|jwt|oidc|assertion|signature|cert)"
)


def anonymous_expression(more_cookies: Sequence[str] = ()) -> str:
    """In ap_expr, for `<If>` and `expr=`. It adds nothing to Vary, and has no `"` or backslash.

    `more_cookies` are a profile's `harmless_cookies`.
    """
    cookies = harmless_cookies_pattern(more_cookies)
    return f"-z req_novary('Authorization') && req_novary('Cookie') =~ m#{cookies}#"


def harmless_cookies_pattern(more_cookies: Sequence[str] = ()) -> str:
    """Matches a Cookie header that is empty, or holds harmless cookies only.

    No value may have a comma or a space, at which some parsers begin another cookie. httpd joins
    two Cookie headers with a comma.
    """
    names = "|".join(map(_name_pattern, dict.fromkeys((*HARMLESS_COOKIES, *more_cookies))))
    return f"^(?:(?:{names})=[!-+.-:<-~-]*+(?:; *+|$))*+$"


def _name_pattern(name: str) -> str:
    return name.replace(".", "[.]").replace("*", "[A-Za-z0-9_.-]*+")
