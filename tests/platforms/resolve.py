"""`python resolve.py MARKERS_AS_JSON PIP_ARGUMENTS...`: pip, with another system's environment markers.

pip's `--platform` chooses wheels, but it still tests markers against the system that it runs on.
"""

import json
import sys

from pip._internal.cli.main import main
from pip._vendor.packaging import markers

environment = markers.default_environment() | json.loads(sys.argv[1])
markers.default_environment = environment.copy
sys.exit(main(sys.argv[2:]))
