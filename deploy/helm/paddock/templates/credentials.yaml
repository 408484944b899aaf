{{- if eq (empty .Values.database.url) (empty .Values.database.existingSecret) }}
{{- fail "Give one of database.url, as postgres://USER:PASSWORD@HOST/DATABASE, and database.existingSecret." }}
{{- end }}
{{- if and .Values.storage.existingSecret .Values.storage.accessKeyID }}
{{- fail "Give only one of storage.accessKeyID and storage.existingSecret." }}
{{- end }}
{{- with .Values.database.url }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "paddock.name" $ }}-database
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "paddock.labels" $ | nindent 4 }}
data:
  url: {{ b64enc . | quote }}
{{- end }}
{{- if or .Values.storage.accessKeyID .Values.storage.secretAccessKey }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "paddock.name" . }}-storage
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
data:
  AWS_ACCESS_KEY_ID: {{ required "Give storage.accessKeyID too." .Values.storage.accessKeyID | b64enc | quote }}
  AWS_SECRET_ACCESS_KEY: {{ required "Give storage.secretAccessKey too." .Values.storage.secretAccessKey | b64enc | quote }}
{{- end }}
