"""The only directives that tuner copies from a per-directory file, for root to parse.

None reads a file, runs a program or defines anything at start-up, and each means the same in a
Directory section as in the file.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tuner.rules.htaccess import arguments
from tuner.rules.htaccess.arguments import METHODS, DirectiveToCheck
from tuner.rules.htaccess.syntax import is_text

Check = Callable[[DirectiveToCheck], bool]
ANY_CLASS = "authconfig fileinfo indexes limit options"


class AllowedDirective(NamedTuple):
    classes: frozenset[str]  # AllowOverride must name one of them.
    module: str
    module_in_2_2: str | None  # None where 2.2 lacks the directive.
    check: Check


def _like(pattern: str) -> Check:
    """The arguments, with a line end between them, must match. A space stands for that."""
    expression = pattern.replace(" ", r"\n")
    return lambda line: bool(re.fullmatch(expression, "\n".join(line.args), re.I | re.A))


def _text(line: DirectiveToCheck) -> bool:
    return len(line.args) == 1 and bool(line.args[0]) and is_text(line.args[0])


def _file_provider(line: DirectiveToCheck) -> bool:
    return line.args == ("file",) and "authn_file" in line.modules


def _methods(line: DirectiveToCheck) -> bool:
    return bool(line.args) and all(re.fullmatch(METHODS, method) for method in line.args)


def _rewrite_options(line: DirectiveToCheck) -> bool:
    later = "|inheritbefore|allownoslash|inheritdown|inheritdownbefore|ignoreinherit|mergebase"
    return _like(f"(?:(?:inherit{later * line.since(8)})(?: |$))+")(line)


_FLAG, _ONE, _SOME, _PAIRS = map(_like, ("on|off", ".+", ".+(?: .+)*", ".+(?: .+)+"))
_EXPIRY = (
    r"(?:(?-i:[AM])\d+|(?:access|now|modification)(?:\x20+plus)?"
    r"(?:\x20+\d+\x20+(?:year|month|week|day|hour|minute|second)s?)*)"
)
# PHP tells each setting whether a per-directory file or the configuration gives its value, and some
# trust only the latter: open_basedir, error_log, mail.*, session.save_path, soap.wsdl_cache_dir.
# An extension may do the same, so these are the ones known not to. php_flag can set any, to 0 or 1.
_PHP_SETTING = (
    r"(?:memory_limit|max_(?:execution_time|file_uploads|input_(?:nesting_level|time|vars))"
    r"|(?:upload_max_file|post_max_)size|default_(?:charset|mimetype|socket_timeout)"
    r"|error_reporting|(?:display|display_startup|html|log|track)_errors|output_buffering"
    r"|ignore_repeated_(?:errors|source)|ignore_user_abort|implicit_flush|short_open_tag|asp_tags"
    r"|include_path|auto_(?:append|prepend)_file|engine|expose_php|file_uploads|allow_url_fopen"
    r"|register_(?:argc_argv|globals|long_arrays)|magic_quotes_(?:gpc|runtime|sybase)"
    r"|zend\.ze1_compatibility_mode|suhosin\.session\.cryptua"
    r"|(?:assert|date|mbstring|pcre|zlib)\.\w+|session\.(?!save_|name\b)\w+)"
)
# A number as the session's name is fatal in a file, and a warning in the configuration.
_PHP_VALUE = rf"{_PHP_SETTING} .+|session\.name (?!none$)[a-z_][\w-]*"
_INDEX_OPTION = (
    r"[+-]?(?:FancyIndexing|FoldersFirst|HTMLTable|IconsAreLinks|IgnoreCase|VersionSort|XHTML"
    r"|Suppress(?:ColumnSorting|Description|HTMLPreamble|Icon|LastModified|Rules|Size))"
    r"|(?:Name|Description)Width=\*|Charset=[\w-]+"
)
_ETAG = r"none|all|(?:(?:inode|mtime|size)(?: |$))+|(?:[+-](?:inode|mtime|size)(?: |$))+"

# Classes, module, module in 2.2; then each check with its directives. A section begins with `<`.
_TABLE: dict[tuple[str, str, str | None], dict[str, Check]] = {
    (ANY_CLASS, "core", "core"): {
        "<ifmodule": _like(r"!?[\w.-]+"),
        "<files": arguments.files,
        "<filesmatch": arguments.files_match,
        "serversignature": _like("on|off|email"),
        "limitrequestbody": _like(r"\d{1,10}"),
    },
    (ANY_CLASS, "core", None): {"<if <elseif": arguments.condition, "<else": _like("")},
    (ANY_CLASS, "version", "version"): {"<ifversion": _like(r"(?:!?[<>=]=? )?\d(?:\.\d+){0,2}")},
    ("limit authconfig", "core", "core"): {"<limit <limitexcept": _methods},
    ("options", "core", "core"): {"options": arguments.options},
    ("fileinfo", "core", "core"): {
        "acceptpathinfo": _like("on|off|default"),
        "adddefaultcharset forcetype setoutputfilter": _ONE,
        "enablemmap enablesendfile": _FLAG,
        "errordocument": arguments.error_document,
        "fileetag": _like(_ETAG),
        "sethandler": _text,
    },
    ("authconfig", "core", None): {"cgipassauth": lambda line: line.since(13) and _FLAG(line)},
    ("fileinfo", "rewrite", "rewrite"): {
        "rewriteengine": _FLAG,
        "rewritebase": _like("/.*"),
        "rewriteoptions": _rewrite_options,
        "rewritecond": arguments.rewrite_condition,
        "rewriterule": arguments.rewrite_rule,
    },
    ("fileinfo", "alias", "alias"): {
        "redirect": arguments.redirect,
        "redirectmatch": partial(arguments.redirect, matching=True),
        "redirectpermanent redirecttemp": _like("/.* (?:/.*|[a-z]+:.+)"),
    },
    ("fileinfo", "headers", "headers"): {
        "header": arguments.header,
        "requestheader": arguments.request_header,
    },
    ("fileinfo", "mime", "mime"): {
        "addcharset addencoding addhandler addlanguage addoutputfilter addtype": _PAIRS,
        "removecharset removeencoding removehandler removelanguage removeoutputfilter": _SOME,
        "removetype": _SOME,
        "defaultlanguage": _ONE,
    },
    ("fileinfo", "env", "env"): {"setenv": _like(r"[^=\n]+(?: .*)?"), "unsetenv": _SOME},
    ("fileinfo", "setenvif", "setenvif"): {
        "setenvif setenvifnocase": arguments.set_env_if,
        "browsermatch browsermatchnocase": arguments.browser_match,
    },
    ("fileinfo", "setenvif", None): {"setenvifexpr": arguments.set_env_if_expr},
    ("fileinfo", "filter", "core"): {"addoutputfilterbytype": arguments.filter_by_type},
    ("fileinfo", "negotiation", "negotiation"): {"languagepriority": _SOME},
    ("indexes", "dir", "dir"): {"directoryindex": _SOME, "directoryslash": _FLAG},
    ("indexes", "dir", None): {"fallbackresource": _ONE},
    ("indexes", "expires", "expires"): {
        "expiresactive": _FLAG,
        "expiresdefault": _like(_EXPIRY),
        "expiresbytype": _like(rf"[\w.+-]+/(?:[\w.+-]+|\*) {_EXPIRY}"),
    },
    ("indexes", "autoindex", "autoindex"): {
        "indexignore": _SOME,
        "headername readmename": _ONE,
        "indexoptions": _like(f"(?:(?:{_INDEX_OPTION})(?: |$))+"),
    },
    ("limit", "access_compat", "authz_host"): {
        "order": _like("allow,deny|deny,allow|mutual-failure"),
        "allow deny": arguments.allow_or_deny,
    },
    ("authconfig", "access_compat", "core"): {"satisfy": _like("all|any")},
    ("authconfig", "authz_core", "core"): {"require": arguments.require},
    ("authconfig", "authz_core", None): {
        "<requireall <requireany <requirenone": _like(""),
        "authmerging": _like("off|and|or"),
    },
    ("authconfig", "authn_core", "core"): {"authtype authname": _text},
    ("authconfig", "auth_basic", "auth_basic"): {"authbasicprovider": _file_provider},
    ("authconfig", "authn_file", "authn_file"): {"authuserfile": _ONE},
    ("authconfig", "authz_groupfile", "authz_groupfile"): {"authgroupfile": _ONE},
    ("authconfig", "ssl", "ssl"): {"sslrequiressl": _like("")},
    ("options", "ssl", "ssl"): {"ssloptions": _like(r"[+-]?(?:StdEnvVars|StrictRequire)")},
    ("options", "speling", "speling"): {"checkspelling checkcaseonly": _FLAG},
    ("options", "php", "php"): {
        "php_flag": _like(rf"{_PHP_SETTING} (?:on|off|0|1|true|false)"),
        "php_value": _like(_PHP_VALUE),
    },
}

ALLOWED = {
    name: AllowedDirective(frozenset(classes.split()), module, old_module, check)
    for (classes, module, old_module), checks in _TABLE.items()
    for names, check in checks.items()
    for name in names.split()
}
