{{- if .Values.disruptionBudget.enabled }}
{{- range $key, $program := include "likes.services" . | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "likes.name" $ }}-{{ $key }}
  labels:
    {{- include "likes.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.disruptionBudget.maxUnavailable }}
  # A pod that still waits for its stores must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "likes.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $program }}
{{- end }}
{{- end }}
