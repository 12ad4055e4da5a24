"""The pool of symbolic workers. It is safe in any thread, and in forked and daemonic processes."""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading

from rlvr_verifiers.verdict import Reason, Refusal

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MOST_WORKERS = min(CORES, 8)


class _Pool:
    """Starts a worker only when every running one is busy."""

    def __init__(self) -> None:
        self.idle: list[subprocess.Popen[bytes]] = []
        self.places = threading.Semaphore(MOST_WORKERS)

    def ask(self, gold: str, answer: str, tolerance: float, seconds: float) -> tuple[Reason, float]:
        request = json.dumps([gold, answer, tolerance, seconds]).encode() + b"\n"
        with self.places:
            # An idle worker may have been killed since its last answer; only a new one's failure is final.
            while True:
                try:
                    worker, new = self.idle.pop(), False
                except IndexError:
                    worker, new = _start(), True
                if reply := _exchange(worker, request):
                    self.idle.append(worker)
                    reason, used = json.loads(reply)
                    return Reason(reason), used
                if new:
                    raise RuntimeError("the math-verify worker did not start; its own error is printed above")

    def close(self) -> None:
        while self.idle:
            _stop(self.idle.pop())


def _start() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "rlvr_verifiers.symbolic"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONHASHSEED": "0"},
        start_new_session=True,  # Ctrl-C is for the trainer; the worker ends when its input closes
    )


def _exchange(worker: "subprocess.Popen[bytes]", request: bytes) -> bytes:
    assert worker.stdin and worker.stdout
    reply = b""
    try:
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(request)
            reply = worker.stdout.readline()
    finally:
        if not reply:  # also after an interrupt, when its late reply would answer the next question
            _stop(worker)
    return reply


def _stop(worker: "subprocess.Popen[bytes]") -> None:
    with worker:
        worker.kill()


_pool = _Pool()
atexit.register(_pool.close)
os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]  # the parent's workers stay its own


class Budget:
    """Symbolic comparisons that share one verdict's processor time."""

    def __init__(self, seconds: float, tolerance: float) -> None:
        self.seconds, self.tolerance = seconds, tolerance
        self.unreadable = False

    def equal(self, gold: str, answer: str) -> bool:
        if self.seconds < 0.001:
            raise Refusal(Reason.TIME_LIMIT)
        reason, used = _pool.ask(gold, answer, self.tolerance, self.seconds)
        self.seconds -= used
        if reason in (Reason.TIME_LIMIT, Reason.SIZE_LIMIT):
            raise Refusal(reason)
        self.unreadable |= reason is Reason.UNREADABLE
        return reason is Reason.EQUAL
