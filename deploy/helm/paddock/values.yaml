# Only `database` and `storage` must be given, and `image.repository` unless every node has loaded the image.

# What the objects are named after. By default the release's name, with "-paddock" unless it has that word.
fullnameOverride: ""

image:
  repository: localhost/paddock
  # By default the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
# A list of {name: SECRET}. Each must be in the sandboxes' namespace too.
imagePullSecrets: []

# PostgreSQL, as postgres://USER:PASSWORD@HOST/DATABASE. Give the URL, or a Secret that has it.
database:
  url: ""
  existingSecret: ""
  existingSecretKey: url

storage:
  # s3://BUCKET/PREFIX?region=REGION, or ?endpoint=URL for another maker's server.
  url: ""
  # Give these two, or a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a role in serviceAccount.annotations.
  accessKeyID: ""
  secretAccessKey: ""
  existingSecret: ""

keys:
  # A Secret with `master-key` ("paddock-master-key-1:" and 64 hex digits) and `operator-key` ("pdk_" and 40).
  # Without one they are made at the first install, and outlast upgrades and an uninstall.
  # Give one wherever the chart is rendered away from the cluster, as by `helm template` or Argo CD: each rendering makes new keys.
  existingSecret: ""

# Where browsers reach the API and the dashboard, as https://paddock.example.com.
publicURL: ""
# The URL whose subdomains are sandboxes' ports, as https://ports.example.net. Without one they are on localhost:8700, for `kubectl port-forward`.
portURL: ""
# The image of Debian 13 that the built-in templates are made from. Empty leaves the setting out.
debianImage: debian:13-slim
# Any other setting of `paddock serve`, as in {pool-size: 4, private-range: [10.1.0.0/16]}.
settings: {}

tls:
  # A kubernetes.io/tls Secret, for control to serve HTTPS itself. Without one it serves HTTP, as behind an Ingress.
  existingSecret: ""

serviceAccount:
  annotations: {}

control:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # How long a replica that is ending still takes calls, while it leaves the Service.
  preStopSeconds: 5
  terminationGracePeriodSeconds: 60
  # How many replicas a drain may take at once.
  maxUnavailable: 1
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

service:
  type: ClusterIP
  port: 8700
  # For a NodePort or a LoadBalancer. 0 lets Kubernetes choose.
  nodePort: 0
  annotations: {}

# Routes the host of publicURL, and every subdomain of portURL's.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # A certificate for those hosts.
  tlsSecret: ""

# Each sandbox is a pod.
sandboxes:
  # By default the release's namespace with "-sandboxes".
  namespace: ""
  # An existing one needs the label pod-security.kubernetes.io/enforce=privileged, for hostPath and SYS_ADMIN.
  createNamespace: true
  # A pod requests this share of its sandbox's limits.
  cpuShare: 0.1
  memoryShare: 0.25
  # The largest sandbox.
  maxCPUs: 8
  maxMemory: 16g
  # How long a sandbox runs on without word from control.
  lease: 60s
  # The time that a drain has to move a sandbox.
  terminationGracePeriodSeconds: 600
  # Whether the cluster autoscaler may drain a node that has sandboxes.
  safeToEvict: true
  # false puts each pod in a user namespace, which needs containerd 2 or CRI-O, and Linux 6.3.
  hostUsers: true
  # The runner's, with which it builds the wall. The guest has none of them. A microVM's pod gets CHOWN, FOWNER, KILL, NET_ADMIN, SETFCAP and SETPCAP too.
  capabilities: [SYS_ADMIN, SYS_PTRACE, SYS_CHROOT, SETUID, SETGID, DAC_OVERRIDE]
  priorityClassName: ""
  affinity: {}
  podAnnotations: {}
  podLabels: {}

# Each kind of pod has its own image and nodes. `limits` are extended resources, beside those that the kind needs.
gvisor:
  # By default the chart's.
  image: ""
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  limits: {}

microvm:
  enabled: false
  # kvm, or tcg to emulate. That is for tests, and is no security boundary.
  accel: kvm
  # By default the chart's with "-microvm" after its repository, which `make image-microvm` writes to .build/image-microvm.tar.
  image: ""
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  limits: {}

gpu:
  # How many GPUs are lent at once. It needs NVIDIA's device plugin.
  count: 0
  # By default the chart's.
  image: ""
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  runtimeClassName: ""
  limits: {}

# A pod on each node that may have sandboxes. It keeps their templates, installs their seccomp profile, and offers /dev/fuse and /dev/kvm.
node:
  # By default /var/lib/paddock-cache/ and the sandboxes' namespace. An uninstall leaves it.
  cachePath: ""
  cacheSize: 20g
  kubeletRoot: /var/lib/kubelet
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: ""

# These bind only if the cluster's network plugin enforces them.
networkPolicy:
  enabled: true
  # Who may call the API, as a rule's `from`. Empty is anyone.
  apiFrom: []
  # Where sandboxes' pods may send DNS, as a rule's `to`. Empty is any address, since clusters differ.
  dnsTo: []
  # What sandboxes' pods may not reach: private, shared and link-local addresses, and Azure's host agent.
  privateRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16, 168.63.129.16/32, "fc00::/7", "fe80::/10"]
  # The cluster's pod, Service and node ranges, where they lie outside those.
  clusterRanges: []
  # More egress rules, as for what the setting private-range opens.
  sandboxEgress: []
