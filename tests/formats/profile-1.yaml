format: 1
extends: php-app
name: shop
description: Every key of format 1.

page_cache_share: 0.2
headroom_share: 0.1
reserve: 1.5 GiB
php_worker_size: 48M

concurrency: 400
connections_per_cpu: 100
threads_per_connection: 0.5
php_share: 0.25
php_children_per_cpu: 4
most_php_children_per_cpu: 32
listen_backlog: 2048
balancer_idle_timeout_s: 60
long_requests: true
large_files: true
client_mbit_s: 100
client_rtt_ms: 80.5
swappiness: 5
shared_hosting: true

pin:
  apache:
    KeepAlive: On
    KeepAliveTimeout: 3
    MaxConnectionsPerChild: 0
  php-fpm:
    www:
      pm.max_children: 40
  sysctl:
    vm.swappiness: 5
    net.ipv4.ip_local_port_range: 10240 65000
skip:
  noatime: the backup goes by access time
