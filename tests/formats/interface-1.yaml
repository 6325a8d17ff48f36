# The names that the first release promised to scripts.
commands:
  tuner: >-
    --version
  tuner recommend: >-
    --apache-version --concurrency --config --cpus --env --fail-on --fail-on=critical --fail-on=info
    --fail-on=warning --format --format=html --format=json --format=markdown --format=text
    --instance --memory --move-htaccess --mpm --mpm=event --mpm=prefork --mpm=winnt --mpm=worker
    --no-logs --only --output --pid --profile --recording --risky --root --server-root --skip
    --snapshot --verbose -C -D -c -v
  tuner diff: >-
    --apache-version --concurrency --config --cpus --env --exit-code --instance --memory
    --move-htaccess --mpm --mpm=event --mpm=prefork --mpm=winnt --mpm=worker --no-logs --only
    --patch --pid --profile --recording --risky --root --server-root --skip --snapshot --verbose -C
    -D -c -v
  tuner generate: >-
    --apache-version --concurrency --config --cpus --env --instance --memory --move-htaccess --mpm
    --mpm=event --mpm=prefork --mpm=winnt --mpm=worker --no-logs --only --out --pid --profile
    --recording --risky --root --server-root --skip --snapshot --target --target=ansible
    --target=container --target=host --verbose -C -D -c -v
  tuner apply: >-
    --allow-restart --apache-version --check-url --concurrency --config --cpus --dry-run --env
    --format --format=json --format=text --memory --move-htaccess --mpm --mpm=event --mpm=prefork
    --mpm=winnt --mpm=worker --no-activate --no-logs --only --pid --plan --profile --recording
    --risky --root --server-root --skip --snapshot --state-dir --verbose --yes -C -D -c -v -y
  tuner rollback: >-
    --allow-restart --apache-version --check-url --config --dry-run --env --force --format
    --format=json --format=text --mpm --mpm=event --mpm=prefork --mpm=winnt --mpm=worker
    --no-activate --pid --root --server-root --snapshot --state-dir --verbose --yes -C -D -c -v -y
  tuner history: >-
    --apache-version --config --env --format --format=json --format=text --mpm --mpm=event
    --mpm=prefork --mpm=winnt --mpm=worker --pid --root --server-root --snapshot --state-dir
    --verbose -C -D -c -v
  tuner logs: >-
    --apache-version --config --env --format --format=json --format=text --log-format --mpm
    --mpm=event --mpm=prefork --mpm=winnt --mpm=worker --pid --root --server-root --since --snapshot
    --verbose -C -D -c -v
  tuner watch: >-
    --apache-version --config --duration --env --interval --mpm --mpm=event --mpm=prefork
    --mpm=winnt --mpm=worker --no-status --output --pid --root --server-root --snapshot --verbose -C
    -D -c -v
  tuner bench: >-
    --address --concurrency --duration --format --format=html --format=json --format=text
    --generator --generator=ab --generator=h2load --generator=wrk --header --http2
    --i-own-the-target --instance --keep-alive --label --no-keep-alive --output --save --timeout
    --trials --verbose --warm-up -H -c -d -o -v
  tuner verify: >-
    --allow-backends --always --apache-version --concurrency --config --cpus --duration --env
    --format --format=json --format=text --memory --move-htaccess --mpm --mpm=event --mpm=prefork
    --mpm=winnt --mpm=worker --no-logs --only --pid --plan --profile --recording --risky --root
    --server-root --skip --snapshot --trials --verbose --warm-up -C -D -c -v
  tuner optimize: >-
    --allow-backends --apache-version --concurrency --config --cpus --env --format --format=json
    --format=text --max-p99 --memory --move-htaccess --mpm --mpm=event --mpm=prefork --mpm=winnt
    --mpm=worker --no-logs --only --out --pid --profile --recording --risky --root --server-root
    --skip --snapshot --time-limit --verbose -C -D -c -v
  tuner capacity: >-
    --apache-version --arch --arch=amd64 --arch=arm64 --bench --concurrency --config
    --cpu-per-request --cpus --current-type --env --format --format=json --format=text
    --max-machines --memory --mpm --mpm=event --mpm=prefork --mpm=winnt --mpm=worker --no-logs --pid
    --prices --profile --rate --recording --region --response-time --root --server-root --snapshot
    --verbose --worker-size -C -D -c -v
  tuner balancer: >-
    --apache-version --backend --certificate --concurrency --config --cpus --env --health-path --key
    --memory --move-htaccess --mpm --mpm=event --mpm=prefork --mpm=winnt --mpm=worker --no-logs
    --only --output --pid --port --profile --recording --risky --root --server-name --server-root
    --skip --snapshot --type --type=apache --type=nginx --verbose -C -D -c -v
  tuner fleet: ""
  tuner fleet apply: >-
    --allow-restart --batch --become --check-url --concurrency --cpus --dry-run --forks --format
    --format=json --format=text --inventory --limit --memory --move-htaccess --no-activate --only
    --profile --risky --skip --snapshots --state-dir --verbose --yes -b -i -l -v -y
  tuner fleet diff: >-
    --become --concurrency --cpus --exit-code --forks --format --format=html --format=json
    --format=text --inventory --limit --memory --move-htaccess --only --output --profile --risky
    --save-snapshots --skip --snapshots --verbose -b -i -l -v
  tuner fleet recommend: >-
    --become --concurrency --cpus --fail-on --fail-on=critical --fail-on=info --fail-on=warning
    --forks --format --format=html --format=json --format=text --inventory --limit --memory
    --move-htaccess --only --output --profile --risky --save-snapshots --skip --snapshots --verbose
    -b -i -l -v
  tuner fleet rollback: >-
    --allow-restart --batch --become --check-url --dry-run --force --forks --format --format=json
    --format=text --inventory --limit --no-activate --snapshots --state-dir --verbose --yes -b -i -l
    -v -y
  tuner bundle: >-
    --for --output
  tuner check: >-
    --apache-version --concurrency --config --cpus --env --format --format=nagios
    --format=prometheus --memory --move-htaccess --mpm --mpm=event --mpm=prefork --mpm=winnt
    --mpm=worker --no-logs --only --pid --profile --prometheus --recording --risky --root
    --server-root --skip --snapshot --verbose -C -D -c -v
  tuner probe: >-
    --apache-version --config --env --format --format=json --format=text --mpm --mpm=event
    --mpm=prefork --mpm=winnt --mpm=worker --no-logs --output --pid --recording --root --server-root
    --snapshot --verbose -C -D -c -v
  tuner explain: >-
    --format --format=markdown --format=text
rules: >-
  access-logs allow-override backend-failures balancer-timeout cache-cleaner cache-pressure
  child-churn compressed-types compression compression-level config-error conntrack cpu-bound
  crashes database-connections database-placement descriptors-exhausted disk-cache early-hints
  ephemeral-ports event-connections expiry-headers file-max fin-wait-2 fpm-backlog
  fpm-connection-reuse fpm-mode fpm-sizing freebsd-listen-queue gateway-connections gateway-timeouts
  hidden-dns hostname-lookups htaccess-changed htaccess-ignored http2 keepalive keepalive-requests
  listen-backlog log-duration log-level memory-exhausted min-free-kbytes mmap mount-options
  mpm-choice mpm-clamped mpm-sizing neighbour-memory netdev-backlog network-files nginx-http2
  nginx-keepalive nginx-workers noatime ocsp-stapling opcache open-files out-of-memory page-cluster
  php-limits-hit php-memory-limit php-thread-safety pinned process-managers proxy-pool proxy-timeout
  request-timeout restart-pending scoreboard-full scoreboard-room send-buffer sendfile server-push
  slow-clients slow-pages slow-start-after-idle smt socket-buffers solaris-etc-system
  solaris-listen-queue solaris-tcp start-failures swappiness symlink-checks syn-cookies
  sysctl-ignored-line sysctl-unknown-key task-limit tcp-buffers tcp-keepalive tcp-orphans
  tcp-tw-recycle tls-session-cache tls-session-timeout unused-modules
profiles: >-
  api-gateway general php-app reverse-proxy shared-hosting small-vm static-mirror
reports:
  recommend: >-
    apache.front_proxy apache.layout apache.main_config apache.mpm apache.mpm_assumed
    apache.other_instances apache.pid apache.settings.*.effective apache.settings.*.file
    apache.settings.*.line apache.settings.*.reason apache.settings.*.running
    apache.settings.*.shadows[].file apache.settings.*.shadows[].line
    apache.settings.*.shadows[].value apache.settings.*.value apache.state apache.version
    apache.version_assumed apache.vhosts bottleneck budget.limits[].available_bytes
    budget.limits[].headroom_bytes budget.limits[].key budget.limits[].reserves[].bytes.basis
    budget.limits[].reserves[].bytes.note budget.limits[].reserves[].bytes.value
    budget.limits[].reserves[].name budget.limits[].total_bytes.basis
    budget.limits[].total_bytes.note budget.limits[].total_bytes.value budget.workers[].ceiling
    budget.workers[].current budget.workers[].key budget.workers[].limit budget.workers[].need.basis
    budget.workers[].need.note budget.workers[].need.value budget.workers[].recommended
    budget.workers[].worker_bytes.basis budget.workers[].worker_bytes.note
    budget.workers[].worker_bytes.value budget.workers[].worst_worker_bytes.basis
    budget.workers[].worst_worker_bytes.note budget.workers[].worst_worker_bytes.value conflicts
    diagnosis.basis diagnosis.bottleneck diagnosis.confidence diagnosis.sentence failed
    findings[].changes[].activate findings[].changes[].by_hand findings[].changes[].current
    findings[].changes[].effective findings[].changes[].file findings[].changes[].kind
    findings[].changes[].line findings[].changes[].name findings[].changes[].recommended
    findings[].changes[].scope findings[].changes[].why findings[].estimate
    findings[].evidence[].file findings[].evidence[].line findings[].overruled findings[].planned
    findings[].risk findings[].risky findings[].rule findings[].severity findings[].sources
    findings[].steps findings[].title findings[].why host.cpus host.memory_bytes notices
    profile.name profile.why schema skipped[].reason skipped[].rule unchecked[].reason
    unchecked[].rule unread
  logs: >-
    busiest[].dynamic busiest[].mean_s busiest[].most_s busiest[].path busiest[].requests changed_at
    concurrency_exact dynamic_requests error_files errors_whole files first_at formats hits last_at
    latency_s.most latency_s.p50 latency_s.p90 latency_s.p99 peak_concurrency
    peak_dynamic_concurrency peak_requests_per_second requests schema size_bytes.most size_bytes.p50
    size_bytes.p90 size_bytes.p99 slowest[].dynamic slowest[].mean_s slowest[].most_s slowest[].path
    slowest[].requests statuses.* timed_requests timeline[].at timeline[].length_s
    timeline[].peak_concurrency timeline[].peak_dynamic_concurrency
    timeline[].peak_requests_per_second timeline[].requests timeline[].server_errors unparsed_lines
    unread whole whole_second_durations
  capacity: >-
    cpu_per_request_s.basis cpu_per_request_s.estimate cpu_per_request_s.high cpu_per_request_s.low
    cpu_per_request_s.note credit_hours currency current_type limits[].connections limits[].kind
    limits[].limit limits[].requests_per_s.estimate limits[].requests_per_s.high
    limits[].requests_per_s.low limits[].used_share notes offers[].arch offers[].baseline_cpus
    offers[].count.estimate offers[].count.high offers[].count.low offers[].credit_hours
    offers[].credits_monthly offers[].memory_bytes offers[].monthly.estimate offers[].monthly.high
    offers[].monthly.low offers[].price.date offers[].price.hourly offers[].price.region
    offers[].sized_by offers[].type offers[].vcpus response_time_s.basis response_time_s.estimate
    response_time_s.high response_time_s.low response_time_s.note runs_out_first schema target.basis
    target.connections target.note target.requests_per_s unpriced workers[].basis workers[].bytes
    workers[].kind
  fleet recommend: >-
    changes[].activate changes[].current changes[].hosts changes[].kind changes[].name
    changes[].recommended changes[].scope drift findings[].hosts findings[].risky findings[].rule
    findings[].severity findings[].title hosts[].bottleneck hosts[].cpus hosts[].crashed
    hosts[].edits[].activate hosts[].edits[].current hosts[].edits[].kind hosts[].edits[].name
    hosts[].edits[].recommended hosts[].edits[].scope hosts[].findings[].estimate
    hosts[].findings[].risky hosts[].findings[].rule hosts[].findings[].severity
    hosts[].findings[].times hosts[].findings[].title hosts[].findings[].why hosts[].group
    hosts[].memory_bytes hosts[].name hosts[].profile hosts[].settings.* hosts[].unchecked.*
    schema skipped
  apply: >-
    activated by_hand changed changes[].from changes[].kind changes[].name changes[].scope
    changes[].to error files left_out manual_steps[].action manual_steps[].commands
    manual_steps[].title notes number outage result rules schema steps
  history: >-
    entries[].changed_at entries[].changes[].from entries[].changes[].kind entries[].changes[].name
    entries[].changes[].scope entries[].changes[].to entries[].error entries[].files
    entries[].main_config entries[].number entries[].rules entries[].started_at entries[].status
    entries[].user schema
  rollback: >-
    activated by_hand changed changes[].from changes[].kind changes[].name changes[].scope
    changes[].to error files left_out manual_steps[].action manual_steps[].commands
    manual_steps[].title notes number outage result rules schema steps
# Each with its fields or arguments, in order. New ones go at the end.
python:
  tuner.api.Change: kind name current recommended activate effective scope file line why by_hand
  tuner.api.Diff: report files patch notes
  tuner.api.FileChange: path before after
  tuner.api.Finding: >-
    rule severity title why changes evidence steps risky estimate planned overruled risk sources
  tuner.api.InputError: cause file line
  tuner.api.Options: profile memory_bytes cpus concurrency only skip risky instance htaccess_dirs
  tuner.api.Report: >-
    schema host apache notices profile budget bottleneck diagnosis findings conflicts unchecked
    skipped failed unread
  tuner.api.RuleInfo: id severity summary page risk activation sources
  tuner.api.Selection: >-
    pid config server_root defines env before after mpm version root snapshot thorough recording
    no_logs
  tuner.api.diff: selection options
  tuner.api.json_schema: name
  tuner.api.parse_size: text
  tuner.api.recommend: selection options
  tuner.api.rules: ""
  tuner.api.save_snapshot: path selection
  tuner.cli.main.main: ""
  tuner.bench.driver.find_generator: name load
  tuner.bench.driver.run_trial: generator load on_tick
  tuner.bench.statistics.compare: a_samples b_samples lower_is_better paired
  tuner.model.bench.Load: >-
    urls concurrency duration_s keep_alive headers http_version timeout_s address remote_allowed
