"""From a slide's embeddings to its graph."""

import warnings

# torch-geometric raises this as it is imported, and our users can do nothing about it.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
