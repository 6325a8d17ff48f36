"""What httpd's common error codes mean, and what to do about each."""

from __future__ import annotations

from typing import NamedTuple


class Explanation(NamedTuple):
    title: str
    step: str


_BY_CODES = {
    "AH00124": (
        "Requests were rewritten in a loop",
        "Find the RewriteRule or ErrorDocument that matches its own target, or whose target is"
        " missing. `LogLevel rewrite:trace3` shows each step.",
    ),
    "AH00125": (
        "Subrequests were nested in a loop",
        "Check that the target of each FallbackResource, DirectoryIndex and server-side include"
        " exists. A FallbackResource needs its leading slash.",
    ),
    "AH00035 AH00132 AH00529": (
        "Apache was not allowed to read a site's files",
        "Let Apache's user read them and enter each directory above; `namei -l PATH` shows where"
        " it cannot. Under SELinux, run restorecon.",
    ),
    "AH00037": (
        "A symbolic link could not be followed",
        "Check that its target exists, and that Options has FollowSymLinks or the owners match.",
    ),
    "AH00670": (
        "RewriteRule was forbidden in a directory",
        "Add `Options +SymLinksIfOwnerMatch` for that directory.",
    ),
    "AH10411": (
        "Rewritten addresses were refused for a space or control character",
        "Add the B flag to the RewriteRule that copies part of the path into the query.",
    ),
    "AH10508": (
        "Rewritten addresses were refused for an encoded question mark",
        "If those requests are real, rewrite without copying the path into the target.",
    ),
    "AH00027": (
        "Access needs a login that is not set up",
        "Add AuthType and its provider beside the Require line.",
    ),
    "AH01620": (
        "A password file could not be opened",
        "Check the path in AuthUserFile, and that Apache's user can read it.",
    ),
    "AH00082": (
        "An output filter is not loaded",
        "Load the module that provides it, or remove the line that adds it.",
    ),
    "AH01144": (
        "No proxy module handles a backend's protocol",
        "Load the module for its scheme, such as mod_proxy_fcgi or mod_proxy_http.",
    ),
    "AH01170": (
        "Every member of a balancer was marked as failed",
        "Check the backends. Each stays out for its `retry` time, 60 s by default.",
    ),
    "AH01067 AH01068 AH01070 AH01110": (
        "A backend's answer was cut short or malformed",
        "Look for crashes, time limits and restarts in the backend's own log.",
    ),
    "AH02429": (
        "An application sent a header with an invalid name",
        "Mend the header; a space before its colon is the usual cause.",
    ),
    "AH01929 AH01936 AH01941": (
        "OCSP stapling failed",
        "Check that this machine reaches the certificate's OCSP responder, or turn SSLUseStapling"
        " off. Handshakes wait while Apache asks.",
    ),
    "AH02565 AH02572": (
        "A certificate or its key could not be used",
        "Check that SSLCertificateFile and SSLCertificateKeyFile belong together.",
    ),
    "AH00072": (
        "Apache could not listen on its port",
        "`ss -ltnp` shows which program holds it.",
    ),
    "AH00023": (
        "Apache could not create a lock",
        "Check that the Mutex directory exists. `ipcs -s` lists semaphores left by killed servers.",
    ),
    "AH00046 AH00047": (
        "Children did not stop when told to",
        "Find what their requests wait for: usually a backend or a network filesystem.",
    ),
    "AH00060": (
        "Apache's parent process crashed",
        "Set CoreDumpDirectory, and read the backtrace. After an upgrade, restart, do not reload.",
    ),
}
EXPLANATIONS = {
    code: Explanation(*texts) for codes, texts in _BY_CODES.items() for code in codes.split()
}
