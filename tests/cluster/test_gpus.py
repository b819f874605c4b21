"""Ray is told of a GPU that is not there, which is enough to see where work is sent."""

import json

from runs import launch

WITH_A_GPU = """
import json, os
import ray
from maskshed.cluster.start import connect
from maskshed.cluster.worker import prepare_worker
from maskshed_stages.models.device import on_gpu

def place():
    return os.getpid(), len(ray.get_gpu_ids())

@ray.remote(num_cpus=1)
def stage():
    prepare_worker()
    return [place(), on_gpu(place), on_gpu(place)]

os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"GPU": 1})
with connect(cpus=1):
    print(json.dumps(ray.get(stage.remote())))
"""


def test_gpu_work_goes_to_one_lasting_worker_that_holds_a_gpu():
    output, errors = launch(code=WITH_A_GPU).communicate()
    assert output, errors
    own, first, second = json.loads(output.splitlines()[-1])
    assert own[1] == 0 and first[1] == 1
    assert first == second and first[0] != own[0]
