"""Apply the options that hold for a whole process: the debug log, and the GPU that renders."""

import json

from rpent_nb._util import debug_log
from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot


def apply_process_options(robot: Robot, options: Options) -> None:
    """Act on `verbose` and `cuda_device`. Call it before an episode opens, and before a run starts.

    Args:
        robot: The episode's robot.
        options: The episode's options, or the run's.
    """
    debug_log.set_verbose(options.verbose, options.secrets)
    if options.verbose:
        given = {k: v for k, v in options.recordable().items() if k in options.model_fields_set}
        debug_log.log.debug("Options: %s", json.dumps(given))
    gpu = options.cuda_device if options.env_cuda_device is None else options.env_cuda_device
    if gpu is not None:
        robot.choose_gpu(gpu)
