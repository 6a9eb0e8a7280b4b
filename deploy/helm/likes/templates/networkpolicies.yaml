{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- range $key, $program := include "likes.services" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "likes.name" $ }}-{{ $key }}
  labels:
    {{- include "likes.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "likes.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $program }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with concat (ternary $policy.callers list (eq $key "api")) $policy.scrapers }}
  ingress:
    - ports:
        - port: {{ (get $.Values $key).port }}
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
