apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "likes.name" . }}
  labels:
    {{- include "likes.labels" . | nindent 4 }}
automountServiceAccountToken: false
