{{- if eq (empty .Values.database.url) (empty .Values.database.existingSecret) }}
{{- fail "Set exactly one of database.url (postgres://USER:PASSWORD@HOST/DATABASE) and database.existingSecret." }}
{{- end }}
{{- if and .Values.storage.existingSecret .Values.storage.accessKeyID }}
{{- fail "Set only one of storage.accessKeyID and storage.existingSecret." }}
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
  AWS_ACCESS_KEY_ID: {{ required "Set storage.accessKeyID together with storage.secretAccessKey." .Values.storage.accessKeyID | b64enc | quote }}
  AWS_SECRET_ACCESS_KEY: {{ required "Set storage.secretAccessKey together with storage.accessKeyID." .Values.storage.secretAccessKey | b64enc | quote }}
{{- end }}
