{{- if .Values.ingress.enabled }}
{{- $hosts := list (required "An Ingress needs publicURL, which gives the Ingress its host name." .Values.publicURL | urlParse).hostname }}
{{- with .Values.portURL }}
{{- $hosts = append $hosts (print "*." (urlParse .).hostname) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "paddock.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
  {{- include "paddock.given" (pick .Values.ingress "annotations") | indent 2 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - secretName: {{ quote . }}
      hosts: {{ toJson $hosts }}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "paddock.name" $ }}
                port: {name: api}
    {{- end }}
{{- end }}
