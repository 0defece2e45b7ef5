import gc
import os
import pathlib

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# The tensors are small, and other test processes have the other cores.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import tensorflow as tf  # noqa: E402

from tests import support  # noqa: E402

# Logical devices can only be set before TensorFlow starts.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)
# Most of the suite's time goes into tracing graphs, which these slow down.
tf.debugging.disable_traceback_filtering()
gc.freeze()
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_logreport(report):
    """Frees a test's graphs. Thousands of them take minutes to free at once."""
    if report.when == "call" and report.duration > 1:
        gc.collect()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the default block store out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def unoptimized_graphs(request):
    """Optimizing a graph takes longer than these tests run it.

    The stored digests, the manual's examples and all subprocesses still run optimized graphs.
    """
    is_optimized = "stored" in request.path.parts or request.path.name == "test_docs.py"
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_optimized})


@pytest.fixture(scope="session")
def corpora():
    if not os.environ.get("TFSEQ_CORPORA"):
        pytest.skip("TFSEQ_CORPORA does not point at the public corpora")
    return pathlib.Path(os.environ["TFSEQ_CORPORA"]).resolve()


@pytest.fixture(scope="session")
def download():
    hub = pytest.importorskip("huggingface_hub")

    def fetch(model, name):
        try:
            return hub.hf_hub_download(model, name)
        except Exception as error:
            pytest.skip(f"cannot download {model}: {error}")

    return fetch


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """The path of a 200-piece unigram model of `support.sentences`."""
    prefix = tmp_path_factory.mktemp("small_model") / "sp"
    return support.train_sentencepiece(prefix, support.sentences(2000), vocab_size=200)
