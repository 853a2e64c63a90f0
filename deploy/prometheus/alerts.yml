groups:
  - name: inferry
    rules:
      - alert: InferryDown
        expr: up{job=~"inferry.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: InferryDatabaseDown
        expr: min(inferry_database_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The database does not answer, or takes no writes. /readyz says which."
      - alert: InferryDatabaseFailing
        expr: sum(rate(inferry_requests_total{outcome="DATABASE"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Requests keep failing in the database. The log has its errors."
      - alert: InferryCacheFailing
        expr: sum(rate(inferry_cache_errors_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Compiled code cannot be saved or read back, so it is compiled again."
      - alert: InferryUploadsRefused
        expr: sum(rate(inferry_requests_total{outcome="QUOTA_EXCEEDED"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A tenant's uploads are at their quota. Delete refs, or raise --cache-size."
      - alert: InferryShortOfConnections
        expr: sum(rate(inferry_connections_closed_total{cause=~"displaced|refused"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "All connections are taken. Raise --max-connections and the limit on open files."
      - alert: InferryNoWorkers
        expr: min(inferry_workers{state="up"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A front end reaches no worker."
      - alert: InferryWrongAnswer
        expr: sum(increase(inferry_audit_differences_total[1h])) > 0
        for: 0m
        labels: { severity: critical }
        annotations:
          summary: "An audit found a difference. `inferry cache stats` names it."
      - alert: InferryFaults
        expr: sum(rate(inferry_requests_total{outcome=~"INTERNAL|QUARANTINED"}[5m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Requests meet a fault in Inferry. The log has their trace ids."
      - alert: InferryOverloaded
        expr: sum(rate(inferry_requests_total{outcome="OVERLOADED"}[5m])) / sum(rate(inferry_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of requests are refused for load. Add workers, or raise the limits."
      - alert: InferryQueueing
        expr: avg(inferry_queue_depth) > 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Work waits for threads. Add workers."
      - alert: InferryShortOfMemory
        expr: sum(increase(inferry_compilers_replaced_total[1h])) > 6
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Compilers keep losing their memory. Raise --memory."
      - alert: InferryDamagedData
        expr: sum(increase(inferry_damaged_rows_total[1h])) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Stored rows do not match their digests. Check the database."
