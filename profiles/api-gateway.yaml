format: 1
description: Many short API calls, each holding a thread while a backend answers.

page_cache_share: 0.05
connections_per_cpu: 250
php_share: 1.0
listen_backlog: 4096
long_requests: true
