"""`airflow.resources` as the Kubernetes executor takes it."""

from typing import Any

from pipeline_runtime.spec.airflow import Resources


def executor_config(resources: Resources) -> dict[str, Any]:
    from kubernetes.client import models

    # Cores have no limit, so that a task may use any that are idle.
    limits = {"memory": resources.memory, "nvidia.com/gpu": resources.gpu}
    requests = {"cpu": resources.cpu, **limits}
    container = models.V1Container(
        name="base",  # Airflow's name for a task's container
        image=resources.image,
        resources=models.V1ResourceRequirements(
            requests={name: str(value) for name, value in requests.items() if value},
            limits={name: str(value) for name, value in limits.items() if value},
        ),
    )
    return {"pod_override": models.V1Pod(spec=models.V1PodSpec(containers=[container]))}
