# Only `database` and `storage` are required. Also set `image.repository`, unless every node has already loaded the
# image.

# The base name of all objects. The default is the release's name, followed by "-paddock" unless it contains that word.
fullnameOverride: ""

image:
  repository: localhost/paddock
  # The default is the chart's appVersion. The tag may end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
# A list of {name: SECRET}. Each Secret must also exist in the sandboxes' namespace.
imagePullSecrets: []

# The PostgreSQL database. Set either `url`, as postgres://USER:PASSWORD@HOST/DATABASE, or a Secret that holds the URL.
database:
  url: ""
  existingSecret: ""
  existingSecretKey: url

storage:
  # The bucket for snapshots, volumes and templates, as s3://BUCKET/PREFIX?region=REGION. For an S3-compatible server
  # that is not AWS, use ?endpoint=URL.
  url: ""
  # Provide credentials in one of three ways: these two values, a Secret with AWS_ACCESS_KEY_ID and
  # AWS_SECRET_ACCESS_KEY, or an IAM role in serviceAccount.annotations.
  accessKeyID: ""
  secretAccessKey: ""
  existingSecret: ""

keys:
  # A Secret with two keys: `master-key` ("paddock-master-key-1:" and 64 hex digits) and `operator-key` ("pdk_" and 40
  # hex digits).
  # If this is empty, the first install generates both keys, and they survive upgrades and an uninstall.
  # You must set it if the chart is rendered without access to the cluster, as by `helm template` or Argo CD. Otherwise
  # every rendering generates new keys.
  existingSecret: ""

# The URL at which browsers reach the API and the dashboard, such as https://paddock.example.com.
publicURL: ""
# Each exposed port of a sandbox gets a subdomain of this URL, such as https://ports.example.net. If it is empty, ports
# are served under localhost:8700, which suits `kubectl port-forward`.
portURL: ""
# The Debian 13 image that the built-in templates are built from. If it is empty, the chart does not pass the setting.
debianImage: debian:13-slim
# Any other settings of `paddock serve`, such as {pool-size: 4, private-range: [10.1.0.0/16]}.
settings: {}

tls:
  # A kubernetes.io/tls Secret with which the server itself serves HTTPS. If it is empty, the server serves plain HTTP,
  # which suits a server behind an Ingress.
  existingSecret: ""

serviceAccount:
  annotations: {}

# The Deployment of the Paddock server.
control:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # How long a terminating replica keeps accepting requests while Kubernetes removes it from the Service.
  preStopSeconds: 5
  terminationGracePeriodSeconds: 60
  # How many replicas a node drain may evict at once.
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
  # The node port of a NodePort or LoadBalancer Service. 0 lets Kubernetes choose.
  nodePort: 0
  annotations: {}

# An Ingress for the host of publicURL and for every subdomain of the host of portURL.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # A Secret with a TLS certificate for those hosts.
  tlsSecret: ""

# Settings for all sandboxes. Each sandbox runs in its own pod.
sandboxes:
  # The default is the release's namespace followed by "-sandboxes".
  namespace: ""
  # If you create the namespace yourself, label it pod-security.kubernetes.io/enforce=privileged, because the pods use
  # hostPath volumes and SYS_ADMIN.
  createNamespace: true
  # The fractions of a sandbox's CPU and memory limits that its pod requests.
  cpuShare: 0.1
  memoryShare: 0.25
  # The largest limits that a sandbox may have.
  maxCPUs: 8
  maxMemory: 16g
  # How long a sandbox keeps its network without hearing from the server.
  lease: 60s
  # How long the server has to move a sandbox off a node that is being drained.
  terminationGracePeriodSeconds: 600
  # Whether the cluster autoscaler may drain a node that has sandboxes.
  safeToEvict: true
  # If false, each pod runs in a user namespace. That needs Linux 6.3, and containerd 2 or CRI-O.
  hostUsers: true
  # The capabilities with which the runner sets up the isolation. Code in the sandbox gets none of them. A microVM's pod
  # also gets CHOWN, FOWNER, KILL, NET_ADMIN, SETFCAP and SETPCAP.
  capabilities: [SYS_ADMIN, SYS_PTRACE, SYS_CHROOT, SETUID, SETGID, DAC_OVERRIDE]
  priorityClassName: ""
  affinity: {}
  podAnnotations: {}
  podLabels: {}

# There are three kinds of sandbox pod: gvisor, microvm and gpu. Each kind has its own image and nodes. Its `limits` are
# extended resources to request in addition to those that the kind needs.
gvisor:
  # The default is the chart's image.
  image: ""
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  limits: {}

microvm:
  enabled: false
  # kvm, or tcg to emulate the CPU. Emulation is meant for tests, and is not a security boundary.
  accel: kvm
  # The default is the chart's image with "-microvm" added to the repository. `make image-microvm` writes that image to
  # .build/image-microvm.tar.
  image: ""
  nodeSelector: {}
  tolerations: []
  runtimeClassName: ""
  limits: {}

gpu:
  # How many GPUs may be leased at once. GPUs need NVIDIA's device plugin.
  count: 0
  # The default is the chart's image.
  image: ""
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  runtimeClassName: ""
  limits: {}

# A DaemonSet runs on each node that can have sandboxes. It caches templates, installs the sandboxes' seccomp profile,
# and offers /dev/fuse and /dev/kvm to their pods.
node:
  # The default is /var/lib/paddock-cache/ followed by the sandboxes' namespace. An uninstall does not delete it.
  cachePath: ""
  cacheSize: 20g
  kubeletRoot: /var/lib/kubelet
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: ""

# Network policies only take effect if the cluster's network plugin enforces them.
networkPolicy:
  enabled: true
  # Who may call the API, written as the `from` of an ingress rule. Empty means anyone.
  apiFrom: []
  # Where sandbox pods may send DNS queries, written as the `to` of an egress rule. Empty means any address, because
  # clusters run DNS in different places.
  dnsTo: []
  # Addresses that sandbox pods may not reach: private, shared and link-local ranges, and Azure's host agent.
  privateRanges: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16, 168.63.129.16/32, "fc00::/7", "fe80::/10"]
  # Also block these. List the cluster's pod, Service and node ranges here if they are outside privateRanges.
  clusterRanges: []
  # Extra egress rules for sandbox pods, for example to allow a range that the private-range setting opens.
  sandboxEgress: []
