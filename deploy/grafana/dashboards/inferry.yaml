apiVersion: 1
providers:
  - { name: Inferry, type: file, options: { path: /etc/grafana/provisioning/dashboards } }
