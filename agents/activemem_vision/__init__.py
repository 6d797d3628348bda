"""Algorithms on arrays. They never see the memory."""

import os

# onnxruntime reads this once, as it is imported. Without it, it keeps a device id and reports to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
