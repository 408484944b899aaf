{{/* The base name of all objects. It has at most 50 characters, which leaves room for a suffix. */}}
{{- define "paddock.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-paddock") (contains "paddock" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "paddock.sandboxNamespace" -}}
{{- .Values.sandboxes.namespace | default (print .Release.Namespace "-sandboxes") -}}
{{- end -}}

{{- define "paddock.keysSecret" -}}
{{- .Values.keys.existingSecret | default (print (include "paddock.name" .) "-keys") -}}
{{- end -}}

{{- define "paddock.cachePath" -}}
{{- .Values.node.cachePath | default (print "/var/lib/paddock-cache/" (include "paddock.sandboxNamespace" .)) -}}
{{- end -}}

{{- define "paddock.tag" -}}
{{- .Values.image.tag | default .Chart.AppVersion -}}
{{- end -}}

{{- define "paddock.image" -}}
{{ .Values.image.repository }}:{{ include "paddock.tag" . }}
{{- end -}}

{{/* The labels of each object that Helm owns. */}}
{{- define "paddock.labels" -}}
app.kubernetes.io/name: paddock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
paddock.run/installation: {{ include "paddock.name" . | quote }}
{{- end -}}

{{/* The labels that select the pods of one role. The argument is (list $ ROLE). */}}
{{- define "paddock.role" -}}
paddock.run/installation: {{ include "paddock.name" (first .) | quote }}
paddock.run/role: {{ last . }}
{{- end -}}

{{/* Returns the non-empty fields of a dict, as YAML. */}}
{{- define "paddock.given" -}}
{{- range $field, $value := . }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}
