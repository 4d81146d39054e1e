{{/*
The ServiceAccount, Deployment and PodDisruptionBudget of one side. Takes a dict:
  root         the root context
  component    proxy, agent or scheduler, which is also the subcommand
  values       .Values.source, .Values.target or .Values.scheduler
  args         arguments after the subcommand
  ports        container ports besides metrics and health
  annotations  pod annotations besides the user's
  configMap    a ConfigMap to mount at /etc/outrigger, if any
  secret       a Secret to mount beside it, at /etc/outrigger-tls, if any
*/}}
{{- define "outrigger.workload" -}}
{{- $name := printf "outrigger-%s" .component -}}
{{- $selector := include "outrigger.selector" .component -}}
{{- $image := .root.Values.image -}}
apiVersion: v1
kind: ServiceAccount
{{ include "outrigger.metadata" (list .root $name) }}
  {{- with .values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "outrigger.metadata" (list .root $name) }}
spec:
  replicas: {{ .values.replicas }}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) (include "outrigger.labels" .root | fromYaml) (.values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with merge (dict) (.annotations | default dict) (.values.podAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .root.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- $selector | nindent 20 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ .component }}
          image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            {{- concat (list .component) (.args | default list) (.values.extraArgs | default list) | toYaml | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- with .root.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            {{- with .ports }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # A refused configuration then shows in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if .configMap }}
          volumeMounts:
            - name: config
              mountPath: /etc/outrigger
              readOnly: true
            {{- if .secret }}
            - name: tls
              mountPath: /etc/outrigger-tls
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .configMap }}
        {{- with .secret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "outrigger.metadata" (list .root $name) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
