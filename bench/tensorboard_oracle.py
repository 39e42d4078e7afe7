"""The oracle in parity-tensorboard.ts: it prints the scalars that TensorBoard reads in a folder."""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def main() -> None:
    events = EventAccumulator(sys.argv[1]).Reload()
    tags = events.Tags()["scalars"]
    print(json.dumps({tag: [[e.step, e.value] for e in events.Scalars(tag)] for tag in tags}))


if __name__ == "__main__":
    main()
