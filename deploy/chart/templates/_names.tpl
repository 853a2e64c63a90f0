{{- define "inferry.name" -}}
{{ printf "%s-inferry" .Release.Name | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "inferry.secret" -}}
{{ .Values.existingSecret | default (include "inferry.name" .) }}
{{- end }}

{{- /* Takes the root and a component. */}}
{{- define "inferry.labels" -}}
app.kubernetes.io/name: inferry
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "inferry.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
