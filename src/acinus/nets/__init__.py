"""PyTorch modules. Needs the train extra."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # before timm or transformers load the hub client
