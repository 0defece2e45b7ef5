"""`tfseq.prepare` alone. Its option `beam` has those of Beam."""

import json
import sys

import measure
import run_tfseq

from tfseq import prepare

job = measure.Job(**json.loads(sys.argv[1]))
measure.run_once(lambda: prepare(run_tfseq.config_of(job), **job.options))
