format: 1
description: A front end that passes requests on to application servers.

page_cache_share: 0.05
connections_per_cpu: 200
php_share: 0.25
listen_backlog: 4096
long_requests: true
