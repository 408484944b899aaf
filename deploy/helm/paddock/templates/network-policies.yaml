{{- if .Values.networkPolicy.enabled }}
{{- $name := include "paddock.name" . }}
{{- $policy := .Values.networkPolicy }}
{{- $control := include "paddock.role" (list . "control") }}
{{- $trial := print (include "paddock.role" (list . "sandbox")) "\npaddock.run/trial: \"true\"" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-control
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $control | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 8700}]
      {{- include "paddock.given" (dict "from" $policy.apiFrom) | indent 6 }}
    - ports: [{protocol: TCP, port: 8701}]
      from:
        - podSelector:
            matchLabels: {{- $control | nindent 14 }}
    # `paddock selftest` runs its mock servers in a server's pod, on whichever ports are free.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "paddock.sandboxNamespace" . | quote }}}
          podSelector:
            matchLabels: {{- $trial | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-selftest
  namespace: {{ include "paddock.sandboxNamespace" . | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $trial | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- $control | nindent 14 }}
{{- range $role := list "node" "sandbox" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ include "paddock.sandboxNamespace" $ | quote }}
  labels: {{- include "paddock.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "paddock.role" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 8702}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- $control | nindent 14 }}
  {{- if eq $role "sandbox" }}
  egress:
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
      {{- include "paddock.given" (dict "to" $policy.dnsTo) | indent 6 }}
    - to:
        {{- range $everything := list "0.0.0.0/0" "::/0" }}
        - ipBlock:
            cidr: {{ quote $everything }}
            except:
              {{- range concat $policy.privateRanges $policy.clusterRanges }}
              {{- if eq (contains ":" .) (contains ":" $everything) }}
              - {{ quote . }}
              {{- end }}
              {{- end }}
        {{- end }}
    {{- with $policy.sandboxEgress }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- end }}
{{- end }}
{{- end }}
