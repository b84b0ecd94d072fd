images:
  # `docker compose build` makes the first two. Push them to your registry and name them here.
  export: polypwatch-export:0.2.0
  triton: polypwatch-triton:0.2.0
  balancer: haproxy:3.2

# A secret with ca.pem, cert.pem and key.pem, from the server folder of `polypwatch certs`.
tlsSecret: polypwatch-tls

# A volume claim with your own weights, and their folder in it. Empty serves the default weights.
weights:
  claim: ""
  folder: ""

# The volume for TensorRT engines. On a cluster with one GPU node, ReadWriteOnce will do.
engines:
  accessMode: ReadWriteMany
  storageClass: ""
  size: 2Gi

replicas:
  min: 2
  max: 4
# Add a server when a frame's mean wait in all queues passes this many seconds.
queueSecondsTarget: 20m

resources:
  requests: {cpu: "8", memory: 8Gi}
  limits: {memory: 16Gi, nvidia.com/gpu: 1}

service:
  type: LoadBalancer
  port: 8001
clusterDomain: cluster.local
