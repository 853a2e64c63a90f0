{{- $name := include "inferry.name" . }}
{{- range $component := list "front" "worker" }}
{{- $own := get $.Values $component }}
{{- $labels := include "inferry.labels" (list $ $component) }}
{{- $port := ternary 7433 7434 (eq $component "front") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7435"
    spec:
      # Otherwise a Service named inferry would set INFERRY_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      initContainers:
        - name: first-token
          {{- include "inferry.container" $ | nindent 10 }}
          args: [token, import, --scope=admin, --label=chart]
          resources: {{- toYaml $own.resources | nindent 12 }}
          env:
            - name: INFERRY_DATABASE
              valueFrom: { secretKeyRef: { name: {{ include "inferry.secret" $ | quote }}, key: database } }
            - name: INFERRY_TOKEN
              valueFrom: { secretKeyRef: { name: {{ include "inferry.secret" $ | quote }}, key: token } }
      containers:
        - name: {{ $component }}
          {{- include "inferry.container" $ | nindent 10 }}
          args:
            {{- if eq $component "front" }}
            - serve
            - --worker=https://{{ $name }}-workers:7434
            - --worker-ca=/fleet/ca.crt
            - --worker-cert=/fleet/tls.crt
            - --worker-key=/fleet/tls.key
            {{- if $.Values.tls.frontSecret }}
            - --tls-cert=/front/tls.crt
            - --tls-key=/front/tls.key
            {{- end }}
            {{- else }}
            - worker
            - --client-ca=/fleet/ca.crt
            - --tls-cert=/fleet/tls.crt
            - --tls-key=/fleet/tls.key
            {{- end }}
            - --listen=0.0.0.0:{{ $port }}
            - --probes=0.0.0.0:7435
            - --memory={{ int $own.memoryMiB }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: INFERRY_DATABASE
              valueFrom: { secretKeyRef: { name: {{ include "inferry.secret" $ | quote }}, key: database } }
            {{- range $variable, $value := $.Values.env }}
            - { name: {{ quote $variable }}, value: {{ quote $value }} }
            {{- end }}
          ports:
            - { name: api, containerPort: {{ $port }} }
            - { name: probes, containerPort: 7435 }
          # A pod must be ready once. After that it stays in service while Postgres is down, for what it has in memory.
          startupProbe: { httpGet: { path: /readyz, port: probes }, periodSeconds: 2, timeoutSeconds: 4, failureThreshold: 150 }
          readinessProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 5, timeoutSeconds: 3 }
          livenessProbe: { httpGet: { path: /healthz, port: probes }, periodSeconds: 10, timeoutSeconds: 5 }
          # Time for the Service to stop sending new connections.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          resources: {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - { name: fleet, mountPath: /fleet, readOnly: true }
            {{- if and (eq $component "front") $.Values.tls.frontSecret }}
            - { name: front, mountPath: /front, readOnly: true }
            {{- end }}
      volumes:
        - name: fleet
          secret: { secretName: {{ $.Values.tls.fleetSecret | default (print $name "-fleet") | quote }}, defaultMode: 0440 }
        {{- if and (eq $component "front") $.Values.tls.frontSecret }}
        - name: front
          secret: { secretName: {{ quote $.Values.tls.frontSecret }}, defaultMode: 0440 }
        {{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-{{ $component }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $component }} }
  minReplicas: {{ $own.autoscaling.minReplicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }} } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $component }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
