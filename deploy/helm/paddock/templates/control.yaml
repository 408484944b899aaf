{{- $name := include "paddock.name" . }}
{{- $control := .Values.control }}
{{- $role := include "paddock.role" (list . "control") }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.existingSecret) }}
{{- $read := print (include (print .Template.BasePath "/sandbox-pods.yaml") .) (include (print .Template.BasePath "/credentials.yaml") .) (include "paddock.settings" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  replicas: {{ $control.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $role | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $role) (dict "app.kubernetes.io/name" "paddock") $control.podLabels | toYaml | nindent 8 }}
      # The server only reads the pod templates and its credentials at start, so a change to them must restart it.
      annotations: {{- merge (dict "paddock.run/checksum" (sha256sum $read)) $control.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # Otherwise a Service named paddock would add PADDOCK_* variables, which the server would take for settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $control.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- $role | nindent 14 }}
      {{- include "paddock.given" (merge (pick $control "nodeSelector" "tolerations" "affinity" "priorityClassName") (pick .Values "imagePullSecrets")) | indent 6 }}
      containers:
        - name: control
          image: {{ include "paddock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            {{- include "paddock.settings" . | nindent 12 }}
            {{- with $control.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- if or .Values.storage.existingSecret .Values.storage.accessKeyID }}
          envFrom:
            - secretRef: {name: {{ .Values.storage.existingSecret | default (print $name "-storage") | quote }}}
          {{- end }}
          ports:
            - {name: api, containerPort: 8700}
            - {name: replicas, containerPort: 8701}
          # No probe depends on the database, so a database outage does not restart the server.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: {{ $control.preStopSeconds }}}
          resources: {{- toYaml $control.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/paddock}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /run/paddock/keys, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /run/paddock/tls, readOnly: true}
            {{- end }}
            {{- with $control.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: keys
          secret: {secretName: {{ include "paddock.keysSecret" . | quote }}, defaultMode: 0440}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- with $control.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ $control.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $role | nindent 6 }}
