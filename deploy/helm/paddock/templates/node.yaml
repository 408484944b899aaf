{{- $name := print (include "paddock.name" .) "-node" }}
{{- $role := include "paddock.role" (list . "node") }}
{{- /* The DaemonSet runs on every node that can have a sandbox. Each kind's nodeSelector becomes one affinity term,
and a kind without a nodeSelector means all nodes. */}}
{{- $terms := list }}
{{- $tolerations := list }}
{{- $anywhere := false }}
{{- range include "paddock.kinds" . | fromYaml }}
  {{- $labels := list }}
  {{- range $key, $value := .nodeSelector }}
    {{- $labels = append $labels (dict "key" $key "operator" "In" "values" (list $value)) }}
  {{- end }}
  {{- $anywhere = or $anywhere (empty $labels) }}
  {{- $terms = append $terms (dict "matchExpressions" $labels) }}
  {{- $tolerations = concat $tolerations (.tolerations | default list) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ include "paddock.sandboxNamespace" . | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $role | nindent 6 }}
  template:
    metadata:
      labels: {{- $role | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if not $anywhere }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: {{- uniq $terms | toYaml | nindent 14 }}
      {{- end }}
      {{- include "paddock.given" (dict "tolerations" (uniq $tolerations) "priorityClassName" .Values.node.priorityClassName "imagePullSecrets" .Values.imagePullSecrets) | indent 6 }}
      containers:
        - name: node
          image: {{ include "paddock.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [node]
          env:
            - {name: PADDOCK_NODE_CACHE_SIZE, value: {{ quote .Values.node.cacheSize }}}
          ports:
            - {name: control, containerPort: 8702}
          readinessProbe:
            tcpSocket: {port: control}
            periodSeconds: 2
          resources: {{- toYaml .Values.node.resources | nindent 12 }}
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # Only root can write to the kubelet's directories.
            runAsUser: 0
            runAsGroup: 0
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /var/lib/paddock}
            - {name: device-plugins, mountPath: /kubelet/device-plugins}
            - {name: seccomp, mountPath: /kubelet/seccomp}
            # This shows which devices the node has. The pod's cgroup does not let the pod open any of them.
            - {name: dev, mountPath: /node/dev, readOnly: true}
            - {name: identity, mountPath: /run/paddock/identity, readOnly: true}
      volumes:
        - name: cache
          hostPath: {path: {{ include "paddock.cachePath" . | quote }}, type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: {{ print .Values.node.kubeletRoot "/device-plugins" | quote }}, type: Directory}
        - name: seccomp
          hostPath: {path: {{ print .Values.node.kubeletRoot "/seccomp" | quote }}, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        # The server creates this Secret, so these pods wait until the server has started once.
        - name: identity
          secret: {secretName: {{ $name }}, defaultMode: 0400}
