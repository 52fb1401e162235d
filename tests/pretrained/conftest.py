"""Small models with random weights in the real architectures, and a local model hub."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import urlsplit

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file
from synthesis import make_chirp, make_noise, make_tone, write_audio
from tokenizers import ByteLevelBPETokenizer, pre_tokenizers, processors

from earmark.pretrained import hub
from earmark.pretrained.model_spec import RECOMMENDED_MODEL, RECOMMENDED_REVISION, resolve_model

TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
TEXT_WIDTH, PATCH_WIDTH, POSITION_COUNT, PROJECTION_WIDTH = 32, 8, 66, 96


def make_clap_weights(seed):
    """Return the tensors that inference reads, under Transformers' names."""
    random, weights = np.random.default_rng(seed), {}

    def add_linear(name, output_count, *input_shape, has_bias=True):
        scale = np.prod(input_shape) ** -0.5
        weights[f"{name}.weight"] = random.normal(0, scale, (output_count, *input_shape))
        if has_bias:
            weights[f"{name}.bias"] = random.normal(0, 0.1, output_count)

    def add_norm(name, width):
        weights[f"{name}.weight"] = random.normal(1, 0.1, width)
        weights[f"{name}.bias"] = random.normal(0, 0.1, width)

    def add_block(name, width, *norm_names):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            add_linear(f"{name}.attention.{part}", width, width)
        add_linear(f"{name}.intermediate.dense", 4 * width, width)
        add_linear(f"{name}.output.dense", width, 4 * width)
        for norm_name in norm_names:
            add_norm(f"{name}.{norm_name}", width)

    audio = "audio_model.audio_encoder"
    add_norm(f"{audio}.batch_norm", 64)
    weights[f"{audio}.batch_norm.running_mean"] = random.normal(-20, 3, 64)
    weights[f"{audio}.batch_norm.running_var"] = random.uniform(400, 600, 64)
    add_linear(f"{audio}.patch_embed.proj", PATCH_WIDTH, 1, 4, 4)
    add_norm(f"{audio}.patch_embed.norm", PATCH_WIDTH)
    for stage in range(4):
        name, width = f"{audio}.layers.{stage}", PATCH_WIDTH << stage
        for block in (f"{name}.blocks.0", f"{name}.blocks.1"):
            add_block(block, width, "layernorm_before", "layernorm_after")
            table = random.normal(size=(225, 2))
            weights[f"{block}.attention.self.relative_position_bias_table"] = table
        if stage < 3:
            add_norm(f"{name}.downsample.norm", 4 * width)
            add_linear(f"{name}.downsample.reduction", 2 * width, 4 * width, has_bias=False)
    add_norm(f"{audio}.norm", width)
    for kind, count in (("word", len(TOKENS)), ("position", POSITION_COUNT), ("token_type", 1)):
        add_linear(f"text_model.embeddings.{kind}_embeddings", count, TEXT_WIDTH, has_bias=False)
    add_norm("text_model.embeddings.LayerNorm", TEXT_WIDTH)
    norm_names = ("attention.output.LayerNorm", "output.LayerNorm")
    add_block("text_model.encoder.layer.0", TEXT_WIDTH, *norm_names)
    add_linear("text_model.pooler.dense", TEXT_WIDTH, TEXT_WIDTH)
    for name, input_count in (("audio_projection", width), ("text_projection", TEXT_WIDTH)):
        add_linear(f"{name}.linear1", PROJECTION_WIDTH, input_count)
        add_linear(f"{name}.linear2", PROJECTION_WIDTH, PROJECTION_WIDTH)
    return {name: array.astype(np.float32) for name, array in weights.items()}


@pytest.fixture(scope="session")
def build_clap(tmp_path_factory):
    def write_model(*, seed=0, has_fusion=False):
        directory = tmp_path_factory.mktemp("clap")
        save_file(make_clap_weights(seed), directory / "model.safetensors", {"format": "pt"})
        text = {"hidden_size": TEXT_WIDTH, "intermediate_size": 4 * TEXT_WIDTH}
        text |= {"num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": len(TOKENS)}
        text |= {"max_position_embeddings": POSITION_COUNT}
        audio = {"patch_embeds_hidden_size": PATCH_WIDTH, "hidden_size": 8 * PATCH_WIDTH}
        audio |= {"depths": [2] * 4, "num_attention_heads": [2] * 4, "enable_fusion": has_fusion}
        config = {"model_type": "clap", "projection_dim": PROJECTION_WIDTH}
        config |= {"text_config": text, "audio_config": audio}
        frontend = {"sampling_rate": 48_000, "max_length_s": 10, "fft_window_size": 1024}
        frontend |= {"feature_size": 64, "frequency_min": 50, "frequency_max": 14_000}
        frontend |= {"truncation": "fusion" if has_fusion else "rand_trunc"}
        (directory / "config.json").write_text(json.dumps(config))
        (directory / "preprocessor_config.json").write_text(json.dumps(frontend))
        tokenizer = ByteLevelBPETokenizer({token: index for index, token in enumerate(TOKENS)}, [])
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        tokenizer.save(str(directory / "tokenizer.json"))
        return directory

    return write_model


@pytest.fixture(scope="session")
def clap(build_clap):
    return build_clap()


def skip_unless_required(reason):
    (pytest.fail if os.environ.get("EARMARK_TEST_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def transformers():
    if not (find_spec("torch") and find_spec("transformers")):
        skip_unless_required("needs the extra earmark[neural]")
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers


@pytest.fixture(scope="session")
def whisper(transformers, tmp_path_factory):
    import torch

    torch.manual_seed(0)
    sizes = {"attention_heads": 2, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        d_model=32,
        encoder_layers=3,
        decoder_layers=1,
        init_std=0.1,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    directory = tmp_path_factory.mktemp("whisper")
    transformers.WhisperForConditionalGeneration(config).save_pretrained(directory)
    return directory


@pytest.fixture(params=["clap", pytest.param("whisper", marks=pytest.mark.slow)])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def published_clap():
    """The recommended model. It is downloaded only if EARMARK_TEST_ALL is set."""
    is_cached = hub.find_cached_snapshot(RECOMMENDED_MODEL, RECOMMENDED_REVISION)
    if not (is_cached or os.environ.get("EARMARK_TEST_ALL")):
        pytest.skip(f"{RECOMMENDED_MODEL} is not in the cache")
    return resolve_model("clap")


@pytest.fixture(scope="session")
def sounds(tmp_path_factory):
    """A directory with three variations of each of three kinds of sound."""
    directory = tmp_path_factory.mktemp("sounds")
    for index, factor in enumerate(np.linspace(1, 1.2, 3)):
        write_audio(directory / f"tone{index}.wav", make_tone(300 * factor, 0.6, decay=5))
        write_audio(directory / f"noise{index}.wav", make_noise(0.4 * factor, seed=index, decay=8))
        write_audio(directory / f"chirp{index}.wav", make_chirp(400 * factor, 3000, 0.5 * factor))
    return directory


class HubServer(ThreadingHTTPServer):
    """Serves the Hub's download API for one repository, of any name, on the loopback interface."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.commits, self.request_count, self.weight_offsets = {}, 0, []
        #: The connection is closed at this offset into the weights.
        self.disconnect_offset = None
        self.supports_ranges, self.corrupts_weights = True, False

    def publish_commit(self, directory, commit):
        self.commits[commit] = {path.name: path.read_bytes() for path in directory.iterdir()}
        self.main = commit


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.request_count += 1
        match urlsplit(self.path).path.split("/")[1:]:
            case _ if not server.commits:
                self.send_body(404, b"", {"X-Error-Code": "RepoNotFound"})
            case ["api", "models", _, _, "tree", commit]:
                entries = [
                    {"type": "file", "path": name, "size": len(data), "oid": compute_etag(data)}
                    for name, data in server.commits[commit].items()
                ]
                self.send_body(200, json.dumps(entries).encode())
            case ["api", "models", *_]:
                self.send_body(200, json.dumps({"id": "some/model", "sha": server.main}).encode())
            case [_, _, "resolve", commit, name]:
                self.send_file(commit, name)

    do_HEAD = do_GET  # noqa: N815

    def send_file(self, commit, name):
        server = self.server
        data = server.commits[commit][name]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{compute_etag(data)}"'}
        if self.command == "HEAD" or name != "model.safetensors":
            return self.send_body(200, data, headers)
        offset = int(self.headers["Range"][len("bytes=") : -1]) if server.supports_ranges else 0
        server.weight_offsets.append(offset)
        body = bytes(len(data) - offset) if server.corrupts_weights else data[offset:]
        byte_count = (server.disconnect_offset or len(data)) - offset
        return self.send_body(206 if server.supports_ranges else 200, body, headers, byte_count)

    def send_body(self, status, body, headers=None, byte_count=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:byte_count])

    def log_message(self, *_):
        pass


def compute_etag(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    """Point the Hub's client, here and in child processes, at a local server and an empty cache."""
    with HubServer() as server:
        url, cache = f"http://127.0.0.1:{server.server_port}", str(tmp_path / "hub")
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        for name, value in (settings | {"HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        for name, value in {"HF_ENDPOINT": url, "HF_HUB_CACHE": cache}.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
