{{/* The values of each kind of sandbox pod that is turned on, with what the kind implies, as YAML. */}}
{{- define "paddock.kinds" -}}
{{- $image := include "paddock.image" . -}}
{{- $kinds := dict "gvisor" (merge (deepCopy .Values.gvisor) (dict "wall" "gvisor" "image" $image)) -}}
{{- if .Values.microvm.enabled -}}
  {{- $implied := dict "wall" "qemu_emulated" "image" (print .Values.image.repository "-microvm:" (include "paddock.tag" . | splitList "@" | first)) -}}
  {{- /* The monitor runs as another user, who is given its disks and no capability. */ -}}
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
