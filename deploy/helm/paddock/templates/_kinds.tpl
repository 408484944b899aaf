{{/* Returns, as YAML, the values of each enabled kind of sandbox pod, merged with the defaults of that kind. */}}
{{- define "paddock.kinds" -}}
{{- $image := include "paddock.image" . -}}
{{- $kinds := dict "gvisor" (merge (deepCopy .Values.gvisor) (dict "wall" "gvisor" "image" $image)) -}}
{{- if .Values.microvm.enabled -}}
  {{- $implied := dict "wall" "qemu_emulated" "image" (print .Values.image.repository "-microvm:" (include "paddock.tag" . | splitList "@" | first)) -}}
  {{- /* The runner needs these to give the disks to the monitor's user, and to start it without capabilities. */ -}}
  {{- $_ := set $implied "capabilities" (list "CHOWN" "FOWNER" "KILL" "NET_ADMIN" "SETFCAP" "SETPCAP") -}}
  {{- if eq .Values.microvm.accel "kvm" -}}
    {{- $implied = merge (dict "wall" "qemu" "limits" (dict "paddock.run/kvm" 1)) $implied -}}
  {{- end -}}
  {{- $_ := set $kinds "microvm" (merge (deepCopy .Values.microvm) $implied) -}}
{{- end -}}
{{- if .Values.gpu.count -}}
  {{- $_ := set $kinds "gpu" (merge (omit (deepCopy .Values.gpu) "count") (dict "wall" "gvisor" "image" $image "limits" (dict "nvidia.com/gpu" 1))) -}}
{{- end -}}
{{- toYaml $kinds -}}
{{- end -}}
