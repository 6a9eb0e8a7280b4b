{{- $monitoring := .Values.monitoring }}
{{- $labels := include "likes.labels" . | fromYaml }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "likes.name" . }}
  labels:
    {{- merge dict $labels $monitoring.labels | toYaml | nindent 4 }}
spec:
  # The jobs are like-api and counter-consumer, whatever the release is called.
  jobLabel: app.kubernetes.io/component
  selector:
    matchLabels:
      {{- include "likes.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitoring.serviceMonitor.interval }}
{{- end }}
{{- if $monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "likes.name" . }}
  labels:
    {{- merge dict $labels $monitoring.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "likes.name" . }}-dashboard
  labels:
    {{- merge dict $labels $monitoring.dashboard.labels | toYaml | nindent 4 }}
data:
  likes.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
