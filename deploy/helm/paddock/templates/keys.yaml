{{- if not .Values.keys.existingSecret }}
{{- $name := include "paddock.keysSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
  annotations:
    # An uninstall keeps this Secret, because none of the stored data can be decrypted without the master key.
    helm.sh/resource-policy: keep
data:
  master-key: {{ get $kept "master-key" | default (print "paddock-master-key-1:" (randBytes 32 | sha256sum) | b64enc) | quote }}
  operator-key: {{ get $kept "operator-key" | default (print "pdk_" (randBytes 32 | sha256sum | trunc 40) | b64enc) | quote }}
{{- end }}
