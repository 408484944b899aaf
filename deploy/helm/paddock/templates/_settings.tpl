{{/* The environment of `paddock serve`. */}}
{{- define "paddock.settings" -}}
{{- $name := include "paddock.name" . -}}
{{- $own := dict
  "home" "/var/lib/paddock/home"
  "cache" "/var/lib/paddock/cache"
  "listen" ":8700"
  "storage" (required "Set storage.url, in the form s3://BUCKET/PREFIX?region=REGION." .Values.storage.url)
  "master-key" "/run/paddock/keys/master-key"
  "operator-key" "/run/paddock/keys/operator-key"
  "replica-address" "[$(POD_IP)]:8701"
  "kubernetes" (print (include "paddock.sandboxNamespace" .) "/" $name)
  "pod-cpu-share" .Values.sandboxes.cpuShare
  "pod-memory-share" .Values.sandboxes.memoryShare
  "pod-max-cpus" .Values.sandboxes.maxCPUs
  "pod-max-memory" .Values.sandboxes.maxMemory
  "pod-lease" .Values.sandboxes.lease
  "debian-image" .Values.debianImage
  "public-url" .Values.publicURL
  "port-url" (.Values.portURL | default (print (ternary "http" "https" (empty .Values.tls.existingSecret)) "://localhost:8700"))
  "gpu" (until (int .Values.gpu.count))
-}}
{{- if .Values.tls.existingSecret -}}
  {{- $own = merge $own (dict "tls-cert" "/run/paddock/tls/tls.crt" "tls-key" "/run/paddock/tls/tls.key") -}}
{{- else -}}
  {{- $_ := set $own "allow-plaintext" true -}}
{{- end -}}
{{- $all := dict -}}
{{- range $key, $value := $own -}}
  {{- if $value }}{{ $_ := set $all $key $value }}{{ end -}}
{{- end -}}
{{- range $key, $value := .Values.settings -}}
  {{- if or (hasKey $all $key) (eq $key "database") -}}
    {{- fail (printf "The chart sets %s itself. Remove it from settings, and use the chart's own value for it." $key) -}}
  {{- end -}}
  {{- $_ := set $all $key $value -}}
{{- end -}}
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
- name: PADDOCK_DATABASE
  valueFrom:
    secretKeyRef:
      {{- if .Values.database.existingSecret }}
      name: {{ .Values.database.existingSecret | quote }}
      key: {{ .Values.database.existingSecretKey | quote }}
      {{- else }}
      name: {{ $name }}-database
      key: url
      {{- end }}
{{- range $key, $value := $all }}
- name: PADDOCK_{{ $key | upper | replace "-" "_" }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  {{- /* Without toJson, quote would write a million as 1e+06. */}}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- end -}}
