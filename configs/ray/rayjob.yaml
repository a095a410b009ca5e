# UNTESTED: a KubeRay RayJob in which CPU nodes read slides for a GPU node.
# cluster.cpus asks the autoscaler for the readers' nodes, and the pools grow onto them as they join.
# The image is a Ray 2.61 GPU image with `pip install ".[transformers]"` run in a checkout. The secret holds AWS_ACCESS_KEY_ID,
# AWS_SECRET_ACCESS_KEY and, for a store other than AWS, AWS_ENDPOINT_URL.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raygleason
spec:
  entrypoint: >-
    raygleason run s3://my-bucket/slides --labels s3://my-bucket/labels.csv --out s3://my-bucket/run
    --set cluster.cpus=48 --set cluster.gpus=1
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # a new attempt resumes
  rayClusterSpec:
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: { num-cpus: "0" }
      template:
        spec:
          containers:
            - name: head
              image: &image my-registry/raygleason:0.3.0
              envFrom: &credentials [{ secretRef: { name: slide-store } }]
              resources: { limits: { cpu: 2, memory: 8Gi } }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources: { limits: { cpu: 16, memory: 64Gi, nvidia.com/gpu: 1 } }
      - groupName: readers
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources: { limits: { cpu: 16, memory: 32Gi } }
