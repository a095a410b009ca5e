# For `ray job submit --runtime-env configs/ray/runtime-env.yaml`, from the root of a checkout.
working_dir: .
# Everything is excluded but code and configs, so slides and labels in the checkout stay where they are.
excludes:
  - "*"
  - "!/."
  - "!/pyproject.toml"
  - "!/README.md"
  - "!/LICENSE"
  - "!/*.yaml"
  - "!/*.yml"
  - "!/configs"
  - "!/configs/*.yaml"
  - "!/configs/*.yml"
  - "!/jobs"
  - "!/jobs/*.py"
  - "!/raygleason"
  # These two let in the package's folders, and no file with an extension.
  - "!/raygleason/**"
  - "/raygleason/**/*.*"
  - "!/raygleason/**/*.py"
  - "!/raygleason/py.typed"
  - "!/raygleason/reporting/templates/*"
  - "!/raygleason/viewer/static/*"
  - "!/raygleason/encoders/*.safetensors"
# Each node installs the dependencies in pyproject.toml the first time, which is several GB.
pip: ["${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}[transformers]"]
config:
  setup_timeout_seconds: 3600
env_vars:
  HF_HUB_DISABLE_TELEMETRY: "1"
