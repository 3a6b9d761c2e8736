"""What the recognisers from Hugging Face share: loading them, and the device that they run on."""

import importlib
from collections.abc import Iterable
from typing import Any, ClassVar

from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.loading import by_recording
from tetrasim.errors import FormatError, NotInstalledError, SettingError, describe

SHORTEST_SECONDS = 0.1  # less holds no word
_TOGETHER = 64  # utterances, unless one recording has more


def need(*alternatives: str, extra: str = "neural") -> Any:
    """The first of these modules that is installed."""
    for name in alternatives:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise NotInstalledError(
        f'{alternatives[0]} is not installed; pip install ".[{extra}]" in the tetrasim folder'
    )


def find_device(name: str | None) -> Any:
    """PyTorch's device of that name, and by default an accelerator if there is one."""
    torch = need("torch")
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name.lower()).device
    except (RuntimeError, AssertionError, ImportError) as error:  # a build without CUDA asserts
        raise SettingError(f"--device {name}: PyTorch cannot use it: {describe(error)}") from None


class Pretrained:
    """A model by name or folder, with its feature extractor and tokenizer. No code of its own is run."""

    kind: ClassVar[str]  # for messages
    loader: ClassVar[str]  # the class of transformers
    has_threads = True

    def __init__(self, name: str, device: str | None) -> None:
        self.torch, transformers = need("torch"), need("transformers")
        self.device = find_device(device)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()

        def load(loader: str, **options: Any) -> Any:
            kind = getattr(transformers, loader)
            return kind.from_pretrained(name, trust_remote_code=False, **options)

        try:
            self.extractor, self.tokenizer = load("AutoFeatureExtractor"), load("AutoTokenizer")
            self.model, found = load(self.loader, output_loading_info=True)
        except (OSError, ValueError) as error:
            raise FormatError(
                f"{name}: cannot be loaded as {self.kind}: {describe(error)}"
            ) from None
        # transformers would fill these in at random, and the words would be nonsense.
        if lacking := [key for key in found["missing_keys"] if "masked_spec_embed" not in key]:
            raise FormatError(f"{name}: is not {self.kind}; it has no weights for {min(lacking)}")
        if self.device.type == "cpu":  # where half precision is slow or missing
            self.model.float()
        self.model.to(self.device).eval()
        self.rate: int = self.extractor.sampling_rate

    def groups(self, utterances: Iterable[Utterance]) -> list[list[Utterance]]:
        """Whole recordings, a few batches' worth at a time."""
        groups: list[list[Utterance]] = []
        for recording in by_recording(utterances):
            if groups and len(groups[-1]) + len(recording) <= _TOGETHER:
                groups[-1] += recording
            else:
                groups.append(recording)
        return groups
