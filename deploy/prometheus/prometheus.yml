global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: inferry-front
    dns_sd_configs: [{ names: [front], type: A, port: 7433 }]
  - job_name: inferry-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 7434 }]
