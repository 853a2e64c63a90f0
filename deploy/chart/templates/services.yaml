apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferry.name" . }}
spec:
  type: {{ .Values.front.serviceType }}
  selector: {{- include "inferry.labels" (list . "front") | nindent 4 }}
  ports: [{ name: api, port: 7433, targetPort: api }]
---
# Front ends look this name up each second, and check each worker's health themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferry.name" . }}-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "inferry.labels" (list . "worker") | nindent 4 }}
  ports: [{ name: api, port: 7434, targetPort: api }]
