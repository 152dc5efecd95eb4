# Prometheus alerts for the metrics of otelx. Load this file with rule_files.
# telemetry.md says how to read each alert.
groups:
  - name: silkpool
    rules:
      # increase() ignores the value with which a series begins, so the second
      # half looks for a counter that was above zero when it was first scraped.
      - alert: SilkpoolRefusing
        expr: |
          increase(silkpool_requests_refused_total[5m]) > 0
          or (silkpool_requests_refused_total > 0 unless last_over_time(silkpool_requests_refused_total[1h] offset 5m))
        labels:
          severity: warning
        annotations:
          summary: 'Pool "{{ $labels.silkpool_pool_name }}" has refused a request at its {{ $labels.silkpool_limit }} limit.'

      # One burst of refusals leaves the window before this alert fires.
      - alert: SilkpoolKeepsRefusing
        expr: increase(silkpool_requests_refused_total[5m]) > 10
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: 'Pool "{{ $labels.silkpool_pool_name }}" keeps refusing requests at its {{ $labels.silkpool_limit }} limit.'

      # N busy workers at a limit of N fire this for ever. Set the limit to 1.25 x N or
      # more, or leave that pool out with {silkpool_pool_name!="its name"}.
      - alert: SilkpoolNearLimit
        expr: silkpool_connections_utilization_ratio > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Pool "{{ $labels.silkpool_pool_name }}" is using {{ $value | humanizePercentage }} of its {{ $labels.silkpool_limit }} limit.'

      # Raise the threshold above your longest download or event stream.
      - alert: SilkpoolSlotHeld
        expr: silkpool_connections_oldest_lease_age_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: 'Pool "{{ $labels.silkpool_pool_name }}" has had a connection to {{ $labels.server_address }} in use for {{ $value | humanizeDuration }}.'

      - alert: SilkpoolBodyLeaked
        expr: |
          increase(silkpool_bodies_leaked_total[1h]) > 0
          or (silkpool_bodies_leaked_total > 0 unless last_over_time(silkpool_bodies_leaked_total[1h] offset 1h))
        labels:
          severity: warning
        annotations:
          summary: 'Pool "{{ $labels.silkpool_pool_name }}" reclaimed a response from {{ $labels.server_address }} that was never closed.'
