"""The training state of an unfinished run, and its log."""

import json
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from vad_jax.files import write_text


class Checkpoints:
    """Keeps the newest state. A save is written in the background, and appears whole or not."""

    def __init__(self, run: Path) -> None:
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager((run / "checkpoints").resolve(), options=options)
        self._log = run / "log.jsonl"

    def restore(self, fresh: Any) -> tuple[int, Any]:
        """The newest step and state, or 0 and `fresh`. The log is cut back to that step."""
        step = self._manager.latest_step() or 0
        # What follows the last newline is at most a line that was cut short.
        lines = self._log.read_text().split("\n")[:-1] if self._log.exists() else []
        write_text(self._log, "".join(f"{x}\n" for x in lines if json.loads(x)["step"] <= step))
        if not step:
            return 0, fresh
        return step, self._manager.restore(
            step, args=ocp.args.StandardRestore(jax.device_get(fresh))
        )

    def save(self, step: int, state: Any) -> None:
        # As host arrays, so that it opens on any number of devices.
        self._manager.save(step, args=ocp.args.StandardSave(jax.device_get(state)))

    def log(self, step: int, **values: float) -> None:
        with self._log.open("a") as file:
            print(json.dumps({"step": step, **values}), file=file)

    def close(self) -> None:
        self._manager.close()
