# On this machine: npm install && sluice dev express.yaml
# On Kubernetes: build the Dockerfile, push it, and name it in `image`.
apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata:
  name: express
spec:
  replicas: 2
  image: express:1
  # This is the script that the image's CMD gives to Node.
  module: { path: server.js }
  env:
    - { name: GREETING, value: Welcome }
