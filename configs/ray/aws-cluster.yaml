# UNTESTED: a cluster for `ray up` on AWS. Submit through `ray dashboard`'s tunnel, with runtime-env.yaml.
# Every node needs an instance profile that can read and write the bucket.
cluster_name: raygleason
max_workers: 3
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-east-1
auth:
  ssh_user: ubuntu
docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: ray
head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 }
    node_config:
      InstanceType: m7i.xlarge
      IamInstanceProfile: &profile { Name: my-slide-store-profile }
      BlockDeviceMappings: &disk [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }]
  gpu:
    min_workers: 1
    max_workers: 1
    resources: {}
    node_config:
      InstanceType: g6.4xlarge
      IamInstanceProfile: *profile
      BlockDeviceMappings: *disk
  readers:
    min_workers: 0
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: c7i.4xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: *profile
      BlockDeviceMappings: *disk
