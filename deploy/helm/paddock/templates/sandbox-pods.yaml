{{- /* The server creates each sandbox's pod from one of these templates. It adds the pod's name, its resources, its
TLS identity and its mounts from the node's cache. */}}
{{- $all := .Values.sandboxes }}
{{- range $name, $kind := include "paddock.kinds" . | fromYaml }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ include "paddock.name" $ }}-{{ $name }}
  namespace: {{ include "paddock.sandboxNamespace" $ | quote }}
  labels: {{- include "paddock.labels" $ | nindent 4 }}
  annotations:
    paddock.run/wall: {{ $kind.wall }}
template:
  metadata:
    labels: {{- merge (include "paddock.role" (list $ "sandbox") | fromYaml) $all.podLabels | toYaml | nindent 6 }}
    annotations: {{- merge (dict "paddock.run/wall" $kind.wall "cluster-autoscaler.kubernetes.io/safe-to-evict" (toString $all.safeToEvict)) $all.podAnnotations | toYaml | nindent 6 }}
  spec:
    automountServiceAccountToken: false
    enableServiceLinks: false
    restartPolicy: Never
    terminationGracePeriodSeconds: {{ $all.terminationGracePeriodSeconds }}
    {{- if not $all.hostUsers }}
    hostUsers: false
    {{- end }}
    {{- include "paddock.given" (merge (pick $kind "nodeSelector" "tolerations" "runtimeClassName") (pick $all "priorityClassName" "affinity") (pick $.Values "imagePullSecrets")) | indent 4 }}
    containers:
      - name: sandbox
        image: {{ quote $kind.image }}
        imagePullPolicy: {{ $.Values.image.pullPolicy }}
        args: [pod]
        {{- with $kind.accel }}
        env:
          - {name: PADDOCK_MICROVM_ACCEL, value: {{ . }}}
        {{- end }}
        ports:
          - {name: control, containerPort: 8702}
        {{- with $kind.limits }}
        resources:
          limits: {{- toYaml . | nindent 12 }}
        {{- end }}
        securityContext:
          privileged: false
          readOnlyRootFilesystem: true
          runAsUser: 0
          runAsGroup: 0
          capabilities:
            drop: [ALL]
            add: {{ concat $all.capabilities ($kind.capabilities | default list) | uniq | toJson }}
          # A container runtime's default profiles forbid the mounts and the pivot_root that set up the isolation.
          appArmorProfile: {type: Unconfined}
          seccompProfile: {type: Localhost, localhostProfile: paddock/sandbox.json}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
          - {name: state, mountPath: /var/lib/paddock}
          - {name: tmp, mountPath: /tmp}
    volumes:
      - {name: state, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
      - name: cache
        hostPath: {path: {{ include "paddock.cachePath" $ | quote }}}
{{- end }}
