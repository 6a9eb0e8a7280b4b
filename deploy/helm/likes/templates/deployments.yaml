{{- range $key, $program := include "likes.services" . | fromYaml }}
{{- $own := get $.Values $key }}
{{- $isApi := eq $key "api" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "likes.name" $ }}-{{ $key }}
  labels:
    {{- include "likes.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $program }}
spec:
  {{- if not (and $isApi $own.autoscaling.enabled) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    # A pod that starts during an outage is not ready, so the rollout waits and the old pods stay.
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "likes.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $program }}
  template:
    metadata:
      labels:
        {{- include "likes.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $program }}
        {{- with $own.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
        {{- with $.Values.privateCa }}
        checksum/private-ca: {{ sha256sum . | quote }}
        {{- end }}
        {{- with $own.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "likes.name" $ }}
      # A Service named likes-… would inject variables that look like settings.
      enableServiceLinks: false
      {{- if $isApi }}
      # The drain, and up to 22 s for the last requests.
      terminationGracePeriodSeconds: {{ add $own.drainSeconds 25 }}
      {{- else }}
      # It takes up to 5 s to finish its batch.
      terminationGracePeriodSeconds: 15
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with $.Values.runAsUser }}
        runAsUser: {{ int64 . }}
        {{- end }}
        {{- with $.Values.runAsGroup }}
        runAsGroup: {{ int64 . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ $program }}
          image: {{ print $.Values.image.repository ":" (default $.Chart.AppVersion $.Values.image.tag) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [{{ $program }}]
          env:
            # A variable, so that likectl finds it too.
            - name: LIKES_CONFIG
              value: /etc/likes/likes.toml
            - name: {{ ternary "LIKES_LISTEN" "LIKES_CONSUMER_LISTEN" $isApi }}
              value: "{{ $.Values.listenHost }}:{{ $own.port }}"
            {{- if $isApi }}
            - name: LIKES_WORKERS
              value: "{{ $own.workers }}"
            - name: LIKES_DRAIN
              value: {{ $own.drainSeconds }}s
            {{- end }}
            {{- if $.Values.privateCa }}
            - name: LIKES_CA_FILE
              value: /etc/likes/ca.pem
            {{- end }}
            {{- with $.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with concat $.Values.secrets $own.secrets }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ $own.port }}
          # Neither probe asks a store.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          {{- with $own.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/likes
              readOnly: true
            {{- with $.Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "likes.name" $ }}
        {{- with $.Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $.Values.spread.topologyKeys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: {{ $.Values.spread.whenUnsatisfiable }}
          # Pods that a rollout is about to remove do not count.
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "likes.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $program }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
