"""Who may set which of PHP's settings, as `ini_get_all()` of PHP 8.2 and its manual give it."""

from __future__ import annotations


def _keys(names: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in names.split())


# mod_php has acted on these before it meets any of Apache's directives. A pool would obey some.
AT_START_ONLY = _keys(
    "disable_classes disable_functions extension extension_dir zend_extension"
) | _keys(
    "interned_strings_buffer jit_buffer_size max_accelerated_files memory_consumption preload"
    " preload_user",
    "opcache.",
)

# Only php.ini and php_admin_value set these. mod_php ignores a php_value.
SYSTEM_ONLY = _keys(
    "allow_url_fopen allow_url_include browscap curl.cainfo doc_root enable_dl expose_php"
    " ffi.enable ffi.preload file_uploads hard_timeout mysqli.allow_local_infile phar.cache_list"
    " realpath_cache_size realpath_cache_ttl sendmail_path sys_temp_dir syslog.facility"
    " syslog.ident upload_tmp_dir user_dir user_ini.cache_ttl user_ini.filename xmlrpc_errors"
) | _keys(
    "blacklist_filename enable_cli enable_file_override error_log file_cache"
    " file_cache_consistency_checks file_cache_only force_restart_timeout huge_code_pages"
    " lockfile_path log_verbosity_level max_file_size max_wasted_percentage optimization_level"
    " preferred_memory_model protect_memory record_warnings restrict_api save_comments use_cwd"
    " validate_permission validate_root",
    "opcache.",
)

# No script can change these, so it makes no difference to one that they are locked.
PER_DIRECTORY = _keys(
    "auto_append_file auto_prepend_file max_file_uploads max_input_nesting_level max_input_time"
    " max_input_vars output_buffering post_max_size register_argc_argv request_order"
    " session.auto_start short_open_tag upload_max_filesize variables_order"
)

# A tenant gains nothing where one of these is written with the administrator's authority.
HARMLESS = PER_DIRECTORY | _keys(
    "date.timezone default_charset default_socket_timeout display_errors display_startup_errors"
    " error_reporting html_errors include_path log_errors max_execution_time memory_limit"
    " session.cookie_httponly session.cookie_lifetime session.cookie_samesite"
    " session.cookie_secure session.gc_divisor session.gc_maxlifetime session.gc_probability"
    " session.name session.use_only_cookies session.use_strict_mode zlib.output_compression"
)

SECRET = r"(?i)pw\b|pass|secret|token|license|auth=|://[^/]*@"  # In a key or its value.


def is_of_one_server_api(key: str) -> bool:
    """Whether only mod_php or only PHP-FPM acts on it."""
    own = ("engine", "xbithack", "last_modified")
    return key in own or key.startswith(("cgi.", "fastcgi.", "fpm.", "user_ini."))
