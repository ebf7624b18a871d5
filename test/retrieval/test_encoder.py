import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from benchmarks import retrieval, retrieval_trainer
from geoloc_ros.errors import InputError
from geoloc_ros.retrieval import gpu, runtime
from geoloc_ros.retrieval.colour import ColourTransfer
from geoloc_ros.retrieval.encoder import Encoder, load_encoder, serialise
from geoloc_ros.retrieval.export import load_tower, to_onnx
from geoloc_ros.retrieval.gallery import build_gallery
from geoloc_ros.retrieval.retriever import Retriever
from geoloc_ros.retrieval.spec import EncoderSpec, read_checkpoint, shipped_checkpoint

LMS = np.array([[0.3811, 0.5783, 0.0402], [0.1967, 0.7244, 0.0782], [0.0241, 0.1288, 0.8444]])
LAB = np.diag([3**-0.5, 6**-0.5, 2**-0.5]) @ [[1, 1, 1], [1, 1, -2], [1, -1, 0]]
TARGET = np.array([[3.6, 0.02, 0.0], [0.12, 0.03, 0.008]], np.float32)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def recoloured(rgb, mask):
    image, valid = torch.tensor(rgb).float().permute(2, 0, 1)[None], torch.tensor(mask).float()[None, None]
    return ColourTransfer()(image, valid, torch.tensor(TARGET))[0][0].permute(1, 2, 0).numpy()


def test_colour_transfer_is_reinhards_over_the_pixels_in_the_mask():
    rgb, mask = np.random.default_rng(0).uniform(30, 200, (8, 8, 3)), np.tri(8) > 0
    lab = np.log10(rgb[mask] @ LMS.T) @ LAB.T
    moved = (lab - lab.mean(0)) * TARGET[1] / lab.std(0) + TARGET[0]
    expected = 10 ** (moved @ np.linalg.inv(LAB).T) @ np.linalg.inv(LMS).T
    np.testing.assert_allclose(recoloured(rgb, mask)[mask], expected, atol=0.01)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_becomes_the_targets_mean(level):
    expected = 10 ** (np.linalg.inv(LAB) @ TARGET[0]) @ np.linalg.inv(LMS).T
    assert np.abs(recoloured(np.full((8, 8, 3), level), np.ones((8, 8))) - expected).max() < 0.1


def cosine(these, those):
    return float(these.ravel() @ those.ravel() / np.linalg.norm(these) / np.linalg.norm(those))


def test_onnx_int8_and_half_precision_agree_with_torch(retriever, gallery, ground):
    tower, (rgb, mask) = load_tower(shipped_checkpoint(), "drone"), ground.view(retriever, -40, 200)
    with torch.no_grad():
        expected = tower(torch.tensor(rgb)[None], torch.tensor(mask)[None], torch.tensor(TARGET))[0][0].numpy()
    np.testing.assert_allclose(runtime.OnnxRunner(to_onnx(tower))(rgb, mask, TARGET)[0], expected, atol=1e-3)
    assert cosine(retriever.runtime(rgb, mask, TARGET)[0], expected) > 0.97
    half = gpu.HalfRunner(load_tower(gallery / "encoder.safetensors", "drone"), "cpu")  # all but the CUDA graph
    first = half(rgb, mask, TARGET)[0]
    assert cosine(half(rgb[::-1], mask[::-1], TARGET)[0], expected) < 0.5
    assert cosine(first, expected) > 0.999


def test_a_maps_weights_load_without_the_hub(gallery, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("it asked the hub"))
    assert load_encoder(gallery / "encoder.safetensors").spec == read_checkpoint(shipped_checkpoint())[0]


@needs_gpu
def test_the_cuda_graph_follows_its_input(retriever, gallery, ground):
    run = gpu.cuda_runner(gallery / "encoder.safetensors", "drone")
    for view in (ground.view(retriever, -100, 100), ground.view(retriever, -300, 400)):
        assert cosine(run(*view, TARGET)[0], retriever.runtime(*view, TARGET)[0]) > 0.97


@needs_gpu
def test_a_gpu_finds_the_cpus_places_from_another_thread_and_on_its_own_gallery(
    retriever, gallery, ground, tmp_path, monkeypatch
):
    monkeypatch.setenv("GEOLOC_RUNTIME", "cuda")
    build_gallery(tmp_path, ground.grid, ground.read, 100)
    views = [ground.view(retriever, north_m, east_m) for north_m in (-106, -294) for east_m in (106, 244, 394)]
    expected = [retriever.locate(*view, 1)[0] for view in views]
    for folder in (gallery, tmp_path):
        flying = Retriever(folder)
        with ThreadPoolExecutor(1) as other:
            found = [other.submit(flying.locate, *view, 1).result()[0] for view in views]
        assert np.array_equal(found, expected) and flying.runtime.name == "cuda"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("metric", [faiss.METRIC_INNER_PRODUCT, faiss.METRIC_L2])
def test_the_gpus_index_ranks_as_faiss_does(metric, device):
    tiles, *asked = np.split(np.random.default_rng(0).standard_normal((208, 16), np.float32), [200, 204])
    index = gpu.ExactIndex(tiles, 4, metric == faiss.METRIC_INNER_PRODUCT, device)
    for queries, (scores, numbers) in zip(asked, [index.search(queries, 9) for queries in asked], strict=True):
        expected = faiss.knn(queries, tiles, 9, metric)
        np.testing.assert_allclose(scores, expected[0], rtol=1e-4)
        assert np.array_equal(numbers, expected[1])


def lost_device(*_):
    raise RuntimeError("CUDA error: unspecified launch failure\nCompile with TORCH_USE_CUDA_DSA")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lost_device, "CUDA error: unspecified launch failure"),
        (lambda *_: (np.full((10, 10, 32), np.nan), TARGET), "half precision overflowed"),
    ],
)
def test_a_gpu_error_in_flight_carries_on_on_the_cpu(fault, cause, retriever, gallery, ground, monkeypatch, caplog):
    calls = [retriever.runtime, fault]
    monkeypatch.setattr(gpu, "cuda_runner", lambda *_: lambda *inputs: calls.pop(0)(*inputs))
    monkeypatch.setattr(gpu, "ExactIndex", partial(gpu.ExactIndex, device="cpu"))
    monkeypatch.setenv("GEOLOC_RUNTIME", "cuda")
    flying, view = Retriever(gallery), ground.view(retriever, -200, 250)
    for name, error in [("cuda", None), ("cpu", cause), ("cpu", cause)]:
        assert np.array_equal(flying.locate(*view, 5)[0], retriever.locate(*view, 5)[0])
        assert (flying.runtime.name, flying.gpu_error) == (name, error)
    assert [record.levelno for record in caplog.records if cause in record.message] == [logging.WARNING]


def test_a_gpu_error_in_the_search_carries_on_on_the_cpu(retriever, gallery, ground, monkeypatch):
    monkeypatch.setattr(gpu, "cuda_runner", lambda *_: retriever.runtime)
    monkeypatch.setattr(gpu.ExactIndex, "search", lost_device)
    monkeypatch.setattr(gpu, "ExactIndex", partial(gpu.ExactIndex, device="cpu"))
    monkeypatch.setenv("GEOLOC_RUNTIME", "cuda")
    flying, view = Retriever(gallery), ground.view(retriever, -200, 250)
    assert np.array_equal(flying.locate(*view, 5)[0], retriever.locate(*view, 5)[0])
    assert (flying.runtime.name, flying.gpu_error) == ("cpu", "CUDA error: unspecified launch failure")


def test_a_gpu_that_cannot_start_is_passed_over_unless_it_was_asked_for(gallery, monkeypatch):
    monkeypatch.setattr(runtime, "_has_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.delenv("GEOLOC_RUNTIME")
    assert Retriever(gallery).gpu_error == "torch sees no GPU"
    for name, words in {"cuda": "sees no GPU", "tensorrt": "no TensorRT provider", "npu": "one of auto"}.items():
        monkeypatch.setenv("GEOLOC_RUNTIME", name)
        with pytest.raises(InputError, match=words):
            Retriever(gallery)


@given(st.one_of(st.integers(0, 900), st.integers(0, 500_000)), st.integers(0, 255))
def test_a_checkpoint_cut_short_or_altered_is_refused_in_words(tmp_path_factory, position, change):
    content, path = bytearray(shipped_checkpoint().read_bytes()), tmp_path_factory.getbasetemp() / "spoilt.safetensors"
    if change and content[position] != ord(" "):  # JSON's spaces mean nothing
        content[position] ^= change
    else:
        del content[position:]
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"spoilt\.safetensors"):
        load_encoder(path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code_and_takes_no_other_model(tmp_path):
    path, spec = tmp_path / "model.safetensors", EncoderSpec(backbone="test_vit", pretrained=False, image_px=32)
    weights = Encoder(spec).weights()
    for write, words in [
        (lambda: path.write_bytes(pickle.dumps(Touch(tmp_path / "ran"))), "not an encoder's checkpoint"),
        (lambda: save_file(weights, path), "not an encoder's checkpoint"),
        (lambda: path.write_bytes(serialise(weights, {"encoder": {"backbone": "hf-hub:a/b"}})), "not an encoder's"),
        (lambda: path.write_bytes(serialise(weights, {"encoder": {"backbone": "test_resnet"}})), "another model"),
    ]:
        write()
        with pytest.raises(InputError, match=words):
            load_encoder(path)
    assert not (tmp_path / "ran").exists()


def test_the_cuda_benchmark_runs_as_far_as_a_cpu_can_take_it(monkeypatch):
    monkeypatch.setattr(retrieval, "cuda_runner", lambda *which: gpu.HalfRunner(load_tower(*which), "cpu"))
    median, worst = retrieval.cuda_frames(shipped_checkpoint(), "cpu", 3)
    assert float(worst[2].split()[0]) >= float(median[2].split()[0]) > 0
    row = retrieval_trainer.evaluation(["encoder.backbone=test_vit", "encoder.image_px=32"], 6, 3)
    assert row[0] == "Evaluating 6 views against 3 tiles"
