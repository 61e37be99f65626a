"""What a researcher watches during training: log.jsonl, and the same for TensorBoard."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from vad_jax.files import write_text

TENSORBOARD = "tensorboard"


class Log:
    """Continues a run's log from `step`, and drops any later lines."""

    def __init__(self, run: Path, step: int) -> None:
        self._path = path = run / "log.jsonl"
        # What follows the last newline is at most a line that was cut short.
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        write_text(path, "".join(f"{x}\n" for x in lines if json.loads(x)["step"] <= step))
        (run / TENSORBOARD).mkdir(exist_ok=True)
        # Not SummaryWriter: a full disk ends its thread, and training would wait for it for ever.
        self._events = EventsWriter(str(run.absolute() / TENSORBOARD / "events"))
        self._events.write_event(Event(step=step + 1, session_log=SessionLog(status="START")))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"step": step, **values}), file=file)
        summary = Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()])
        self._events.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        self._events.flush()

    def close(self) -> None:
        self._events.close()
