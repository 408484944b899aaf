# These values turn on every part of the chart, so that its lint and its test render every template.
imagePullSecrets: [{name: pull}]
database: {existingSecret: database}
storage: {url: "s3://bucket/prefix?region=eu-west-1", existingSecret: storage}
keys: {existingSecret: keys}
tls: {existingSecret: tls}
publicURL: https://paddock.example.com
portURL: https://ports.example.net:8443
debianImage: ""
settings: {pool-size: 0, max-sandboxes: 1000000, private-range: [10.1.0.0/16, 10.2.0.0/16]}
serviceAccount: {annotations: {example.com/role: paddock}}
control:
  podLabels: {team: a}
  podAnnotations: {team: a}
  nodeSelector: {pool: control}
  extraEnv: [{name: EXTRA, value: "1"}]
  extraVolumes: [{name: extra, emptyDir: {}}]
  extraVolumeMounts: [{name: extra, mountPath: /extra}]
service: {type: NodePort, nodePort: 30870, annotations: {team: a}}
ingress: {enabled: true, className: nginx, tlsSecret: tls, annotations: {team: a}}
sandboxes: {hostUsers: false, safeToEvict: false, priorityClassName: sandboxes, podLabels: {team: a}}
gvisor: {nodeSelector: {pool: sandboxes}, tolerations: [{key: sandboxes, operator: Exists}]}
microvm: {enabled: true, nodeSelector: {pool: metal}, limits: {example.com/thing: 2}}
gpu: {count: 3, nodeSelector: {pool: gpu}, runtimeClassName: nvidia}
networkPolicy:
  apiFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  dnsTo: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]
  clusterRanges: [198.51.100.0/24, "2001:db8::/32"]
  sandboxEgress: [{to: [{ipBlock: {cidr: 10.1.0.0/16}}]}]
