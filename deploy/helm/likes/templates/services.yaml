{{- range $key, $program := include "likes.services" . | fromYaml }}
{{- $own := get $.Values $key }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "likes.name" $ }}-{{ $key }}
  labels:
    {{- include "likes.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $program }}
  {{- with ($own.service).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $own.service }}
  type: {{ .type }}
  {{- else }}
  # Only for finding the pods to scrape.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "likes.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $program }}
  ports:
    - name: http
      port: {{ ($own.service).port | default $own.port }}
      targetPort: http
{{- end }}
