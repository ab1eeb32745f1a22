"""One pass of the CNN, in this process or elsewhere, and what its outputs mean.

The network takes `image` (uint8, NHWC). It gives `scores` (raw technical, appeal, camera and logo),
`categories` (one logit a label) and `embedding` (of any length). A bundle that names subjects also gives logits of
`subjects`, of `flags` (people and overlay) and of `attention` (a 14 × 14 map, rows first).
"""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from models.bundle import TEXT_NETWORK, TOKENIZER, Bundle, ModelInput, check_network, needs_extra
from models.manifest import sigmoid
from processors.attention import pack_attention
from processors.errors import InputError
from processors.judgement import Judgement, choose_category, likeliest_subjects, pack_embedding

Outputs = dict[str, NDArray[Any]]
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
TEXT_TOKENS = 64


class Runtime(Protocol):
    def run(self, batch: NDArray[np.uint8]) -> Outputs: ...


def open_session(network: Path | bytes, threads: int = 1) -> Any:
    """An ONNX Runtime session, on a GPU where the installed build has one."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [name for name in (CUDA, CPU) if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(network, options, providers=providers)


def load_tokenizer(path: Path) -> Any:
    needs_extra("accurate", "tokenizers")
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    # SigLIP was trained on texts padded with the end token, and reads the last position.
    tokenizer.enable_truncation(TEXT_TOKENS)
    tokenizer.enable_padding(length=TEXT_TOKENS, pad_id=tokenizer.token_to_id("</s>"), pad_token="</s>")
    return tokenizer


class LocalRuntime:
    def __init__(self, bundle: Bundle, threads: int = 1) -> None:
        check_network(bundle)
        self.session = open_session(bundle.onnx_path, threads)
        self._outputs = bundle.manifest.outputs
        self._on_gpu = CUDA in self.session.get_providers()

    def run(self, batch: NDArray[np.uint8]) -> Outputs:
        # A CPU is fastest one photo at a time, since its feature maps then stay in the cache.
        parts = [batch] if self._on_gpu else batch[:, None]
        answers = [self.session.run(self._outputs, {"image": part}) for part in parts]
        return {name: np.concatenate([answer[at] for answer in answers]) for at, name in enumerate(self._outputs)}


class Model:
    """A bundle and a runtime. Threads may share one."""

    def __init__(self, bundle: Bundle, runtime: Runtime | None = None) -> None:
        self.bundle = bundle
        self.runtime = runtime or LocalRuntime(bundle)
        self._text: tuple[Any, Any] | None = None
        self._text_lock = threading.Lock()

    def judge(self, inputs: Sequence[ModelInput]) -> list[Judgement]:
        if not inputs:
            return []
        outputs = self.runtime.run(np.stack([photo.pixels for photo in inputs]))
        return [
            self._judgement(photo, {name: rows[at] for name, rows in outputs.items()})
            for at, photo in enumerate(inputs)
        ]

    def _judgement(self, photo: ModelInput, row: Outputs) -> Judgement:
        *heads, logo = row["scores"].tolist()
        calibration = self.bundle.manifest.calibration
        category, probability = choose_category(row["categories"], self.bundle.manifest.labels)
        return Judgement(
            model=self.bundle.version,
            quality=round(calibration.quality.probability(*heads), 6),
            technical=round(calibration.technical.probability(*heads), 6),
            appeal=round(calibration.appeal.probability(*heads), 6),
            camera=round(calibration.camera.probability(*heads), 6),
            logo=round(calibration.logo.probability(logo, photo.entropy), 6),
            category=category,
            category_probability=round(probability, 6),
            embedding=pack_embedding(row["embedding"]),
            **self._content(row),
        )

    def _content(self, row: Outputs) -> dict[str, Any]:
        if not (names := self.bundle.manifest.subjects):
            return {}
        people, overlay = (round(sigmoid(logit), 2) for logit in row["flags"].tolist())
        subjects, attention = likeliest_subjects(row["subjects"], names), pack_attention(row["attention"])
        return {"subjects": subjects, "people": people, "overlay": overlay, "attention": attention}

    def embed_text(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors, comparable with the photos' embeddings. Words past the 64th token are ignored."""
        if not self.bundle.manifest.text_tower:
            raise InputError(f"the model {self.bundle.version} cannot search by words; the accurate model can")
        if not texts:
            return np.empty((0, self.bundle.manifest.embedding_size), np.float32)
        tokenizer, session = self._text_tower()
        tokens = np.array([encoded.ids for encoded in tokenizer.encode_batch(list(texts))], dtype=np.int64)
        vectors: NDArray[np.float32] = session.run(None, {"tokens": tokens})[0]
        return vectors

    def _text_tower(self) -> tuple[Any, Any]:
        with self._text_lock:
            if self._text is None:
                tokenizer = load_tokenizer(self.bundle.path(TOKENIZER))
                self._text = tokenizer, open_session(self.bundle.path(TEXT_NETWORK))
            return self._text
