# A small farm on one machine. docs/deployment.md says how to start it.
name: inferry

x-database: &database
  INFERRY_DATABASE: postgres://inferry@postgres/inferry
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}

x-inferry: &inferry
  image: inferry:0.1.0
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    <<: *database
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  depends_on:
    first-token: { condition: service_completed_successfully }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: inferry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=inferry]
      interval: 2s
      retries: 30

  first-token:
    image: inferry:0.1.0
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [token, import, --scope=admin, --label=compose]
    environment:
      <<: *database
      INFERRY_TOKEN: ${INFERRY_TOKEN:?set INFERRY_TOKEN to at least 32 random characters}
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *inferry
    command: [worker, --listen=0.0.0.0:7434, --memory=2048]
    deploy: { replicas: 2 }

  front:
    <<: *inferry
    command: [serve, --listen=0.0.0.0:7433, --worker=http://worker:7434]
    ports: ["127.0.0.1:7433:7433"]

  collector:
    image: otel/opentelemetry-collector:0.128.0
    restart: unless-stopped
    volumes: [./collector.yaml:/etc/otelcol/config.yaml:ro]

  jaeger:
    image: jaegertracing/all-in-one:1.70.0
    restart: unless-stopped
    environment: { MEMORY_MAX_TRACES: "20000" }

  prometheus:
    image: prom/prometheus:v3.4.1
    restart: unless-stopped
    volumes: [./prometheus:/etc/prometheus:ro]

  grafana:
    image: grafana/grafana:12.0.2
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
    ports: ["127.0.0.1:3000:3000"]
    volumes: [./grafana:/etc/grafana/provisioning:ro]

volumes:
  postgres:
