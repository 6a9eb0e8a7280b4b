{{- $api := .Values.api }}
{{- if $api.autoscaling.enabled }}
{{- if or (lt (int $api.replicas) 1) (gt (int $api.replicas) (int $api.autoscaling.maxReplicas)) }}
{{- fail "api.replicas must be from 1 to api.autoscaling.maxReplicas while api.autoscaling is enabled" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "likes.name" . }}-api
  labels:
    {{- include "likes.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "likes.name" . }}-api
  minReplicas: {{ $api.replicas }}
  maxReplicas: {{ $api.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ $api.autoscaling.cpuPercent }}
{{- end }}
