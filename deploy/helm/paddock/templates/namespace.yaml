{{- $namespace := include "paddock.sandboxNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace is the release's own namespace, where a pod could mount the master key. Choose another." }}
{{- end }}
{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "paddock.labels" . | nindent 4 }}
    # No pod here runs privileged, but the stricter levels forbid hostPath volumes and SYS_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}
