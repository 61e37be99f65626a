"""The newest training state of a run. Only the first host reads and writes it."""

from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp

from vad_jax.errors import InputError

CHECKPOINTS = "checkpoints"


def restore_state(run: Path, fresh: Any) -> tuple[int, Any]:
    """The newest step and state, or 0 and `fresh`."""
    with _manager(run) as manager:
        if (step := manager.latest_step()) is None:
            return 0, fresh
        try:
            return step, manager.restore(step, args=ocp.args.StandardRestore(fresh))
        except Exception as error:  # Orbax and TensorStore have no common base.
            folder = run / CHECKPOINTS
            raise InputError(
                f"{folder}: damaged; restore it, or delete it to start anew"
            ) from error


def save_state(run: Path, step: int, state: Any) -> None:
    """Saves host arrays, which open on any devices. Once it is whole, the older one goes."""
    try:
        with _manager(run) as manager:
            manager.save(step, args=ocp.args.StandardSave(state))
    except Exception as error:
        cause = str(error).partition(" [")[0]
        raise InputError(
            f"{run}: could not save step {step} ({cause}); if the disk is full, free some "
            "space. The same command continues from the checkpoint before"
        ) from error


def _manager(run: Path) -> ocp.CheckpointManager:
    (folder := run / CHECKPOINTS).mkdir(exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,  # A failure then shows at once.
        multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
    )
    return ocp.CheckpointManager(folder.resolve(), options=options)
