"""Print what catalog.json should hold, as the last line. It runs in RoboCasa's Python."""

import json


def list_tasks():
    from robocasa.environments.kitchen.kitchen import REGISTERED_KITCHEN_ENVS
    from robocasa.utils import dataset_registry as datasets

    listed = datasets.ATOMIC_TASK_DATASETS | datasets.COMPOSITE_TASK_DATASETS
    facts = {"atomic": {}, "composite": {}, "target50": datasets.TARGET_TASKS}
    for name, task in sorted(REGISTERED_KITCHEN_ENVS.items()):
        if name in listed or not task.__subclasses__():  # The others are base classes.
            kind = "atomic" if name in datasets.ATOMIC_TASK_DATASETS else "composite"
            facts[kind][name] = listed.get(name, {}).get("horizon")
    return facts


if __name__ == "__main__":
    print(json.dumps(list_tasks()))
