import sys
from pathlib import Path

import numpy as np
from magika import Magika

results = Magika().identify_paths([Path(__file__), Path(sys.argv[3]), Path(np.__file__)])
np.savez(sys.argv[1], [str(each.output.label) for each in results], [each.score for each in results])
