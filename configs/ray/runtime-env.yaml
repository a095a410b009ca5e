# For `ray job submit --runtime-env configs/ray/runtime-env.yaml`, from the root of a checkout.
# It brings the code, and installs the dependencies on each node the first time.
working_dir: .
excludes: [.git, .venv, benchmarks, docs, tests]
pip: configs/ray/requirements.txt
env_vars:
  HF_HUB_DISABLE_TELEMETRY: "1"
