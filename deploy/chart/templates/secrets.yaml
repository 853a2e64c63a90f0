{{- $name := include "inferry.name" . }}
{{- /* What the chart made before is kept, so that an upgrade changes no token or certificate. */}}
{{- if not .Values.existingSecret }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  database: {{ required "set database or existingSecret" .Values.database | b64enc | quote }}
  token: {{ .Values.token | b64enc | default $old.token | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- if not .Values.tls.fleetSecret }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (print $name "-fleet")).data }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-fleet
data:
  {{- if $old }}
  {{- toYaml $old | nindent 2 }}
  {{- else }}
  {{- $authority := genCA $name 3650 }}
  {{- $own := genSignedCert (print $name "-workers") nil (list (print $name "-workers")) 3650 $authority }}
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $own.Cert | b64enc }}
  tls.key: {{ $own.Key | b64enc }}
  {{- end }}
{{- end }}
