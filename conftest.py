"""What must be set before the tests import torch."""

import os

# Idle OpenMP threads spin by default, on the cores that the other test processes need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
