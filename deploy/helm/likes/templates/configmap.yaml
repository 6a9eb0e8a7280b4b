apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "likes.name" . }}
  labels:
    {{- include "likes.labels" . | nindent 4 }}
data:
  {{- dict "likes.toml" .Values.config | toYaml | nindent 2 }}
  {{- with .Values.privateCa }}
  {{- dict "ca.pem" . | toYaml | nindent 2 }}
  {{- end }}
