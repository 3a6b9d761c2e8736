"""The training loop, and the state from which it resumes."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from accelerate import Accelerator
from llvmlite.binding import get_host_cpu_features

from tetrasim.asr.adapt.learner import Learner
from tetrasim.asr.adapt.windows import Window, Windows
from tetrasim.errors import FormatError, SettingError, describe
from tetrasim.storage.files import write_bytes
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 1
_WARM_UP = 0.05  # of the steps; after it the rate falls to nothing in a straight line
_BETAS, _LONGEST_GRADIENT = (0.9, 0.98), 1.0
_CHECKS, _FEWEST_BETWEEN_CHECKS, _MOST_BETWEEN_CHECKS = 10, 50, 500
Weights = dict[str, Any]


class Check(NamedTuple):
    """The losses after some steps. That in training is the mean since the check before."""

    step: int
    held_out: float
    training: float | None


def _accelerator(device: Any) -> Accelerator:
    """With bfloat16 where the hardware has it. Emulated, it would be slower than float32."""
    if device.type == "cpu":
        features = get_host_cpu_features()
        halved = features.get("avx512bf16") or features.get("amx-bf16")
    else:
        halved = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    accelerator = Accelerator(
        device_placement=False, cpu=device.type == "cpu", mixed_precision="bf16" if halved else "no"
    )
    if accelerator.num_processes > 1:
        raise SettingError("adapt trains on one device; start it without a launcher")
    return accelerator


class Training:
    """Trains a learner, and keeps in the file `state` all that it needs to go on."""

    def __init__(
        self, learner: Learner, windows: Windows, held_out: list[Window], state: Path
    ) -> None:
        self._learner, self._windows, self._held_out, self._state = (
            learner,
            windows,
            held_out,
            state,
        )
        self._accelerator = _accelerator(learner.judge.device)
        self._weights = {n: w for n, w in learner.model.named_parameters() if w.requires_grad}
        self._original = self._best = self._copy()
        self._optimiser = torch.optim.AdamW(
            self._weights.values(), betas=_BETAS, weight_decay=0, fused=True
        )
        self.checks: list[Check] = []
        if state.exists():
            self._resume()

    @property
    def best(self) -> Check:
        """Of the checks after some training."""
        return min(self.checks[1:], key=lambda check: check.held_out)

    def _copy(self) -> Weights:
        return {name: w.detach().to("cpu", copy=True) for name, w in self._weights.items()}

    def _put(self, weights: Weights) -> None:
        with torch.no_grad():
            for name, weight in self._weights.items():
                weight.copy_(weights[name])

    @contextmanager
    def _as_delivered(self) -> Iterator[Weights]:
        """For a while, the model has its share of the original weights."""
        trained, kept = self._copy(), self._learner.kept
        self._put(mixed := {n: w.lerp(self._original[n], kept) for n, w in trained.items()})
        yield mixed
        self._put(trained)

    def _save(self) -> None:
        tensors = {f"now/{name}": w for name, w in self._copy().items()}
        tensors |= {f"best/{name}": w for name, w in self._best.items()}
        for number, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": w.cpu() for name, w in moments.items()}
        facts = {"version": FORMAT_VERSION, "checks": self.checks}
        write_bytes(self._state, safetensors.torch.save(tensors, {"tetrasim": json.dumps(facts)}))

    def _resume(self) -> None:
        parts: dict[str, Weights] = {}
        try:
            with safetensors.safe_open(self._state, "pt") as file:
                facts = json.loads(file.metadata()["tetrasim"])
                check_version(self._state, facts["version"], FORMAT_VERSION)
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise FormatError(
                f"{self._state}: is damaged; delete it to train from the start: {describe(error)}"
            ) from None
        self._put(parts.pop("now"))
        self._best, self.checks = parts.pop("best"), [Check(*row) for row in facts["checks"]]
        moments = {int(number): part for number, part in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _check(self, step: int, losses: list[float]) -> None:
        with self._as_delivered() as weights, torch.no_grad(), self._accelerator.autocast():
            each = [self._learner.loss([window]).item() for window in self._held_out]
        training = sum(losses) / len(losses) if losses else None
        self.checks.append(Check(step, sum(each) / len(each), training))
        if step and self.best is self.checks[-1]:
            self._best = weights

    def _step(self, step: int) -> float:
        plan = self._learner.plan
        share = min((step + 1) / (_WARM_UP * plan.steps + 1), 1 - step / plan.steps)
        for group in self._optimiser.param_groups:
            group["lr"] = share * (plan.learning_rate or self._learner.learning_rate)
        windows = [self._windows[step * plan.batch + n] for n in range(plan.batch)]
        with self._accelerator.autocast():
            loss = self._learner.loss(windows)
        if not math.isfinite(value := loss.item()):
            raise SettingError(f"the loss is {value} in step {step + 1}; lower --learning-rate")
        self._accelerator.backward(loss)
        self._accelerator.clip_grad_norm_(self._weights.values(), _LONGEST_GRADIENT)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return value

    def run(self, progress: Callable[[int, int], None], checked: Callable[[Check], None]) -> None:
        """Take the steps that are left. The model then has the weights of the `best` check."""
        steps = self._learner.plan.steps
        between = min(max(steps // _CHECKS, _FEWEST_BETWEEN_CHECKS), _MOST_BETWEEN_CHECKS)
        between = min(between, math.ceil(steps / 2))  # a short trial gets two checks
        if not self.checks:
            self._check(0, [])
        checked(self.checks[-1])
        first, losses = self.checks[-1].step, []
        for step in range(first, steps):
            progress(step - first, steps - first)
            losses.append(self._step(step))
            if (step + 1) % between == 0 or step + 1 == steps:
                self._check(step + 1, losses)
                self._save()
                checked(self.checks[-1])
                losses = []
        self._put(self._best)
