"""The alias, `tilery run`, `pytest --tilery` and `--fake-cuda`, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

KERNEL = """
import triton
import triton.language as tl

@triton.jit
def twice(x, y, N: tl.constexpr):
    tl.store(y + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments, status=0, **files):
        for name, text in ({"kernels": KERNEL} | files).items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=240)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_the_alias_yields_the_same_modules(python):
    script = """
        import importlib, importlib.metadata, importlib.util, sys
        before = set(sys.modules)
        import tilery
        tilery.alias_triton()
        import triton.language, triton.runtime.driver
        assert not {"numpy", "torch", "inspect"} & (set(sys.modules) - before)
        assert triton is tilery and triton.__version__ == importlib.metadata.version("triton") == "3.7.1"
        from triton.runtime.driver import driver
        assert triton.runtime.driver is driver
        for path in ("runtime.interpreter", "tools.ragged_tma", "backends.nvidia.driver", "language.extra.libdevice"):
            assert importlib.util.find_spec("triton." + path)
            module = importlib.import_module("triton." + path)
            assert module is sys.modules["tilery." + path] and module.__spec__.name == "tilery." + path
        for path in ("fb", "_C", "experimental", "tools.experimental_descriptor"):
            assert importlib.util.find_spec("triton." + path) is None
        assert sum(backend.driver.is_active() for backend in triton.backends.backends.values()) == 1
    """
    python("script.py", script=script)


@pytest.mark.parametrize("program", [["script.py"], ["-m", "script"]])
def test_run_passes_arguments_settings_and_status(python, program):
    script = """
        import subprocess, sys
        query = "import triton; print(triton.jit.__module__, triton.runtime.driver.active.get_current_target().arch)"
        print(__name__, sys.argv[1:], subprocess.check_output([sys.executable, "-c", query], text=True))
        sys.exit(7)
    """
    output = python("-m", "tilery", "run", "--target", "sm_80", *program, "--target", "-m", script=script, status=7)
    assert output.strip() == "__main__ ['--target', '-m'] tilery.runtime.jit 80"


@pytest.mark.parametrize(
    "arguments, message",
    [([], "name a script"), (["--target", "z80", "x.py"], "z80"), (["--simulate", "cpu", "x.py"], "expected a GPU")],
)
def test_run_refuses_wrong_options(python, arguments, message):
    assert message in python("-m", "tilery", "run", *arguments, status=2)


def test_doctor(python):
    assert python("-m", "tilery", "doctor").split()[-3:] == ["test", "kernel", "ok"]


def test_the_pytest_option_applies_before_conftest(python):
    test = """
        import numpy, kernels

        def test_twice():
            x = numpy.ones(4)
            kernels.twice[(1,)](x, x, 4)
            assert x.sum() == 8
    """
    assert "1 passed" in python("-m", "pytest", "--tilery", "test_it.py", conftest="import kernels", test_it=test)
    assert "1 passed" in python("-m", "tilery", "run", "-m", "pytest", "-W", "error", "test_it.py")


def test_pytest_takes_the_options_that_a_suite_leaves(python):
    conftest = """
        def pytest_addoption(parser):
            parser.addoption("--target", choices=["staging"])
    """
    test = """
        import os

        def test_variables(request):
            assert request.config.getoption("target") == "staging" and "TILERY_TARGET" not in os.environ
            values = [os.environ[f"TILERY_{name}"] for name in ("SIMULATE", "SANITIZE", "SANITIZE_NAN")]
            assert values == ["sm_80", "1", "1"]
    """
    options = ["--target", "staging", "--simulate", "sm_80", "--sanitize-nan"]
    assert "1 passed" in python("-m", "pytest", *options, "test_it.py", conftest=conftest, test_it=test)


@pytest.mark.parametrize("options", [[], ["-n", "1", "--target", "sm_80"]])
def test_pytest_fakes_cuda_before_conftest(python, options):
    test = f"""
        import torch, kernels

        def test_twice():
            x = torch.ones(4, device="cuda")
            kernels.twice[(1,)](x, x, 4)
            assert x.sum() == 8 and torch.cuda.get_device_capability() == ({8 if options else 9}, 0)
    """
    conftest = "import torch; assert torch.cuda.is_available()"
    assert "1 passed" in python("-m", "pytest", "--fake-cuda", *options, "test_it.py", conftest=conftest, test_it=test)


def test_kernels_in_notebook_cells(python):
    pytest.importorskip("IPython")
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in (
            "import numpy, tilery, tilery.language as tl; x = numpy.zeros(1)",
            "@tilery.jit\\ndef value(): return 1",
            "@tilery.jit\\ndef kernel(x):\\n    tl.store(x, value())",
            "kernel[(1,)](x); assert x == 1",
            "@tilery.jit\\ndef value(): return 2",
            "kernel[(1,)](x); assert x == 2",
        ):
            shell.run_cell(cell, store_history=True).raise_error()
    """
    python("script.py", script=script)


def test_pytorch_works_with_the_alias(python):
    pytest.importorskip("torch")
    script = """
        import torch
        from kernels import twice

        @torch.library.triton_op("test::twice", mutates_args=())
        def op(x: torch.Tensor) -> torch.Tensor:
            y = torch.empty_like(x)
            torch.library.wrap_triton(twice)[(1,)](x, y, 4)
            return y

        x = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([x], lr=1)
        torch.compile(lambda x: (x * x).sum(), backend="aot_eager")(x).backward()
        optimizer.step()
        assert op(x.detach()).tolist() == [-2] * 4
        assert torch.compile(lambda x: op(x) + 1, backend="aot_eager")(x.detach()).tolist() == [-1] * 4
    """
    python("-m", "tilery", "run", "script.py", script=script)


def test_misplaced_words_get_advice(python):
    assert "before the script" in python("-m", "tilery", "run", "kernels.py", "--sanitize")
    assert not python("-m", "tilery", "run", "own.py", "--verify", own="'It reads --verify itself.'")
    assert "`tilery run kernels.py`" in python("-m", "tilery", "kernels.py", status=2)
    assert "go after --" in python("-m", "tilery", "trace", "kernels.py", "--size=3", status=2)


def test_verify_says_what_it_did_not_verify(python):
    script = "import kernels, numpy; kernels.twice[(1,)](*numpy.ones((2, 4)), 4)"
    assert "not verified: twice ran on" in python("-m", "tilery", "run", "--verify", "script.py", script=script)


def test_fake_cuda(python):
    pytest.importorskip("torch")
    places = """
        import numpy, torch, triton
        from kernels import twice

        card, host = torch.device("cuda:0"), torch.ones(4)
        x = host.cuda()
        twice[(1,)](x, x, 4)
        kept = x.cpu()
        twice[(1,)](x, x, 4)
        assert (host[0], kept[0], x[0]) == (1, 2, 4) and x.cuda() is x.to(x.device) is x and host.cpu() is host

        model = torch.nn.Linear(4, 4)
        assert model.weight.device.type == "cpu"
        model.to(device="cuda")(x).sum().backward()
        on_card = [x[1:], x * host[0], torch.cat([x, x]), x.sort()[1], host.to(x), host.type_as(x), x.new_ones(1),
                   torch.ones(1, device=x.device), torch.ones_like(host, device=0), model.weight, model.weight.grad,
                   triton.reinterpret(x, triton.language.int32), torch.as_tensor(host, device="cuda")]
        assert [t.device for t in on_card] == [card] * len(on_card) and x.get_device() == 0
        on_host = [host, kept + 1, host.sort()[1], x.to("cpu"), x.to(host), torch.zeros_like(x, device="cpu"),
                   torch.from_numpy(numpy.ones(1)), host.add(host, alpha=x[0]), model.to("cpu").weight]
        assert [t.device.type for t in on_host] == ["cpu"] * len(on_host)
        assert x.device == card and x.to("meta").device.type == "meta" and x.to_sparse().sum() == 16
        assert torch.mm(x.half()[None], x.half()[:, None], out_dtype=torch.float).dtype == torch.float
        with torch.device("cuda"):
            assert torch.ones(1).device == card and x.to("cpu").device == torch.device("cpu")
        with torch.device("cpu"):
            assert torch.nn.Linear(1, 1).weight.device.type == "cpu" and x.device == card
    """
    script = """
        import places
        from concurrent.futures import ThreadPoolExecutor
        import torch, triton
        from kernels import twice

        def launch(x):
            assert x.is_cuda
            y = torch.empty(4, device="cuda")
            with torch.cuda.device(x.device):
                twice[(1,)](x.contiguous(), y, 4)
            return y

        class Twice(torch.autograd.Function):
            forward = backward = staticmethod(lambda ctx, x: launch(x))

        assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)
        assert triton.runtime.driver.active.get_current_target()[:2] == ("cuda", 90)
        x = torch.ones(4, pin_memory=True).to("cuda:0", torch.float32).cuda().requires_grad_()
        assert x.device == torch.device("cuda:0") == triton.runtime.driver.active.get_active_torch_device()
        Twice.apply(x).sum().backward()
        torch.optim.AdamW([x], lr=1, weight_decay=0).step()
        assert x.grad.tolist() == [2] * 4 and x.abs().max() < 1e-6
        assert ThreadPoolExecutor().submit(launch, x.grad).result().tolist() == [4] * 4

        weight, bias = (torch.ones(8, dtype=torch.half, requires_grad=True) for _ in range(2))
        torch.nn.functional.layer_norm(torch.randn(30000, 8).half(), (8,), weight, bias).sum().backward()
        assert bias.grad.tolist() == [30000] * 8

        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        getattr(torch, torch.ones(1).cuda().device.type).set_stream(torch.cuda.Stream())
        with torch.device("cuda"), torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream()):
            noise = torch.randn(4, generator=torch.Generator(device="cuda").manual_seed(0))
            assert torch.nn.Linear(4, 4).to("cuda")(noise).dtype == torch.float16
        end.record()
        torch.cuda.synchronize()
        assert start.elapsed_time(end) > 0

        half = torch.ones(4, dtype=torch.half)
        class Widen(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float)
            def forward(ctx, x):
                return x + x
        with torch.autocast("cuda"):
            assert torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda") == torch.half
            assert half.softmax(0).dtype == half.exp().dtype == Widen.apply(half).dtype == torch.float
        assert not torch.is_autocast_enabled() and half.softmax(0).dtype == torch.half

        @torch.library.custom_op("demo::twice", mutates_args=(), device_types="cuda")
        def operator(x: torch.Tensor) -> torch.Tensor:
            return launch(x)
        operator.register_kernel("cpu")(lambda x: -x)
        assert operator(torch.ones(4)).tolist() == [2] * 4

        philox = torch.cuda.default_generators[torch.cuda.current_device()]
        philox.set_state(torch.tensor([3, 8]).view(torch.uint8))
        with torch.random.fork_rng(devices=[0]):
            torch.manual_seed(5)
            assert philox.get_state().view(torch.int64).tolist() == [5, 0]
            assert torch.rand(1, generator=philox) == torch.rand(1, generator=torch.Generator().manual_seed(5))
        assert (philox.initial_seed(), philox.get_offset()) == (3, 8)

        torch.save(half, "saved.pt")
        assert torch.load("saved.pt", map_location="cuda:0").type(torch.cuda.FloatTensor).dtype == torch.float
        assert torch.accelerator.is_available() and torch.get_device_module("cuda") is torch.cuda
        for compiled in torch.compile(launch), torch.compile(fullgraph=True)(launch):
            assert compiled(torch.ones(4)).tolist() == [2] * 4
        assert torch.cuda.device(0).idx == 0
        with torch.cuda._DeviceGuard(half.device.index):
            assert torch._C._dynamo.guards._empty_strided_cuda((2, 3), (1, 2), torch.half).stride() == (1, 2)

        torch.set_default_device("cuda")
        assert launch(torch.ones(4)).sum() == 8
    """
    python("-m", "tilery", "run", "--fake-cuda", "script.py", script=script, places=places)
