import subprocess
import sys

import pytest
import tensorflow as tf

import tfseq
from tests import support

pytestmark = pytest.mark.slow

service = tf.data.experimental.service
WORKER = """
import sys, tensorflow as tf, tensorflow_text
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], worker_address="localhost:%port%"))
worker.join()
"""


def test_the_dataset_runs_on_a_service_worker_in_another_process(tmp_path, small_model):
    lines = support.sentences(600)
    config = support.pair_config(tmp_path, small_model, lines, lines, max_tokens=500, pool_size=250)
    dataset = tfseq.make_input_fn(config, epochs=1)()
    dispatcher = service.DispatchServer()
    address = dispatcher.target.removeprefix("grpc://")
    with subprocess.Popen([sys.executable, "-c", WORKER, address], cwd=tmp_path) as worker:
        try:
            served = dataset.apply(service.distribute("parallel_epochs", dispatcher.target))
            assert support.same_batches(support.as_numpy(served), support.as_numpy(dataset))
        finally:
            worker.kill()
