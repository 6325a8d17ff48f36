format: 1
description: Large files for many slow clients.

page_cache_share: 0.25
connections_per_cpu: 1000
# With sendfile, event hands a download to its listener and frees the thread.
threads_per_connection: 0.02
php_share: 0.0
listen_backlog: 4096
large_files: true
