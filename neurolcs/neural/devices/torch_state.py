"""Shielding a model's arithmetic from the modes that its caller has put torch in.

Errors are differences of squares, so half precision or TF32 would cancel them to noise.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

_BACKENDS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


class _FullPrecision:
    """The precision of matrix products is one setting for all threads, so calls are counted."""

    def __init__(self) -> None:
        self._lock, self._calls, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._calls += 1
            precisions = [backend.fp32_precision for backend in _BACKENDS]
            if not {"tf32", "bf16"} & set(precisions):
                return
            for backend, precision in zip(_BACKENDS, precisions, strict=True):
                self._restore.callback(setattr, backend, "fp32_precision", precision)
            with suppress(RuntimeError):  # which says that only the backends' own were set
                overall = torch.get_float32_matmul_precision()
                self._restore.callback(torch.set_float32_matmul_precision, overall)
            torch.set_float32_matmul_precision("highest")

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._restore.close()


_FULL_PRECISION = _FullPrecision()


@contextmanager
def plain_torch(*, inference: bool = False) -> Iterator[None]:
    """No autocast, inference mode, reduced precision or default device. Also a decorator.

    With `inference`, that mode is left as it is.
    """
    with ExitStack() as stack:
        stack.enter_context(_FULL_PRECISION)
        if torch.is_inference_mode_enabled() and not inference:
            stack.enter_context(torch.inference_mode(False))
        for kind in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield
