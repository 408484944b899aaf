apiVersion: v1
kind: Service
metadata:
  name: {{ include "paddock.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
  {{- include "paddock.given" (pick .Values.service "annotations") | indent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "paddock.role" (list . "control") | nindent 4 }}
  ports:
    - name: api
      port: {{ .Values.service.port }}
      targetPort: api
      appProtocol: {{ ternary "http" "https" (empty .Values.tls.existingSecret) }}
      {{- include "paddock.given" (pick .Values.service "nodePort") | indent 6 }}
