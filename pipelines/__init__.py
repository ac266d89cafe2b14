"""From a model of inflation and a data set to an evidence: priors, likelihoods, samplers, commands."""

import gc
import sys

# Imports make many objects and no garbage, and scanning them at the default rate takes a tenth of the main
# job. A command, which owns its process, therefore collects more rarely; a program that imports us does not.
if sys.argv and sys.argv[0].rpartition("/")[2] in ("-m", "pyaspic"):
    gc.set_threshold(100_000)
