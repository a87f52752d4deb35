"""Runs models in TFLite Micro on request, each in a child of its own, because it aborts on much that it refuses."""

import contextlib
import os
import pickle
import re
import signal
import sys
import tempfile

from tflite_micro.python.tflite_micro import runtime

PATIENCE = 120


def attempt(content, arena_size, runs, outputs):
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_size)
    results = []
    for inputs in runs:
        for position, array in enumerate(inputs):
            if array.size:
                interpreter.set_input(array, position)
        interpreter.invoke()
        results.append([interpreter.get_output(position) for position in outputs])
    interpreter.print_allocations()
    return results


def serve(request):
    """The outputs of each run with the bytes of the arena's head and tail, or else what it printed."""
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as answer:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            signal.alarm(PATIENCE)
            try:
                pickle.dump(attempt(*request), answer)
                answer.flush()
                os._exit(0)
            except Exception as error:
                print(error, flush=True)
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        log.seek(0)
        answer.seek(0)
        text = log.read().decode(errors="replace")
        if status:
            return f"status {status}: {text}"
        return pickle.load(answer), *(int(re.search(rf"{part} (\d+) bytes", text)[1]) for part in ("head", "tail"))


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        while True:
            pickle.dump(serve(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
