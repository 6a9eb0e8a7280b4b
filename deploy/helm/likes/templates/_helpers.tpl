{{/* Leaves room for the longest suffix in a name of 63 characters. */}}
{{- define "likes.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-likes") (contains "likes" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "likes.selector" -}}
app.kubernetes.io/name: likes
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "likes.labels" -}}
{{ include "likes.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Each service's key in the values, and its program. */}}
{{- define "likes.services" -}}
api: like-api
consumer: counter-consumer
{{- end -}}
