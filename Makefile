# Every target installs what it is missing: Debian packages with apt, Python packages into .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
BUILD := build/release
PREFIX ?= /usr/local
export PATH := $(BIN):$(PATH)

BUILD_PACKAGES := gcc libc6-dev pkg-config libsleef-dev python3-dev python3-venv
GPU_PACKAGES := llvm-22-dev libmlir-22-dev lld-22 g++ zlib1g-dev libzstd-dev
TEST_PACKAGES := libcriterion-dev rocm-device-libs libamdhip64-dev
BROWSER_PACKAGES := chromium fonts-dejavu-core
LINT_PACKAGES := clang-format clang-tidy libomp-dev
C_FILES = $(shell find api backends compiler conformance examples include interp launch platform runtime python tests tools -name '*.[ch]')
PACKAGE_SETS := packages-BUILD packages-GPU packages-TEST packages-BROWSER packages-LINT
GROUPS := $(addprefix $(VENV)/group-,build cuda test libraries lint bench wheel)

.PHONY: build build-gpu demo test test-long test-gpu gpu-bundle wheel test-wheel install stubs sanitize lint format bench clean
.PHONY: test-aarch64 $(PACKAGE_SETS)
.NOTPARALLEL:

# This builds the GPU plug-in too if LLVM 22 is installed. build-gpu installs it.
build: $(VENV)/group-build
	$(BIN)/pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) $(SETUP_ARGS) .

build-gpu: SETUP_ARGS += -Csetup-args=-Dgpu=enabled
build-gpu: packages-GPU $(VENV)/group-cuda build

demo: build
	$(BIN)/python examples/fused_attention.py

test: SETUP_ARGS := -Csetup-args=-Dtests=true
test: packages-TEST packages-BROWSER $(VENV)/group-test $(VENV)/group-libraries build-gpu
	meson test -C $(BUILD)
	$(BIN)/pytest -n auto tests/language tests/python tests/cuda tests/hip
	$(BIN)/pytest -n auto tests/language --backend sim:sm_90
	$(BIN)/pytest -n auto tests/language --backend sim:sm_80 -m per_target
	$(BIN)/pytest -n auto tests/language --backend sim:gfx942 -m per_target
	$(BIN)/pytest -n auto tests/libraries -m quick

# What is too long for every change.
test-long: test
	$(BIN)/pytest -n auto tests/language --backend sim:sm_90 --assemble
	$(BIN)/pytest -n auto tests/language --backend sim:sm_80 --unsampled -m "not per_target"
	$(BIN)/pytest -n auto tests/language --backend sim:sm_80 --assemble -m per_target
	$(BIN)/pytest -n auto tests/language --backend sim:gfx942 --assemble
	$(BIN)/pytest -n auto tests/language --backend sim:gfx1100 --assemble
	$(BIN)/pytest -n auto tests/libraries
	for target in sm_90 gfx942 gfx1100; do $(BIN)/tilery conform --subject sim:$$target --warps 4 || exit; done

test-gpu: $(VENV)/group-test build-gpu
	$(BIN)/pytest -n auto --maxprocesses 8 @tests/on-gpu.txt --unsampled

# It needs the packages that the script lists.
test-aarch64: $(VENV)/group-test build
	tests/cross/aarch64

gpu-bundle: build-gpu
	tools/gpu-bundle $(BUILD) build/tilery-gpu.tar.gz

wheel: packages-GPU $(VENV)/group-build $(VENV)/group-wheel
	rm -rf build/whole-wheel dist/tilery-*.whl dist/tilery_gpu-*.whl
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps -Cbuild-dir=$(BUILD) -Csetup-args=-Dgpu=enabled \
		-Csetup-args=-Dllvm_link=static --wheel-dir build/whole-wheel .
	$(BIN)/python tools/wheels.py build/whole-wheel/*.whl dist

test-wheel: wheel
	tools/try-wheels dist

install: $(VENV)/group-build
	meson setup --reconfigure build/c -Dpython=false --prefix "$(abspath $(PREFIX))" --libdir lib > /dev/null
	meson install -C build/c

stubs: build
	$(BIN)/python tools/stubs.py

# A leak fails a Criterion test only if it aborts. Whole kernels need the frontend, so Python runs them, with an
# instrumented copy of the package. LLVM itself is not instrumented.
SANITIZED := $(CURDIR)/build/sanitize/package
SANITIZED_PYTEST = ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$(SANITIZED) \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	$(BIN)/pytest -q --capture=sys -n auto tests/language
sanitize: export UBSAN_OPTIONS := halt_on_error=1:abort_on_error=1:print_stacktrace=1
sanitize: packages-GPU packages-TEST $(VENV)/group-build $(VENV)/group-test
	meson setup --reconfigure build/sanitize -Dtests=true -Dgpu=enabled -Dllvm_link=shared -Doptimization=g -Dc_args=-g1 \
		-Db_sanitize=address,undefined -Db_lundef=false -Dpython.platlibdir=$(SANITIZED) > /dev/null
	ASAN_OPTIONS=abort_on_error=1 meson test -C build/sanitize
	meson install --quiet -C build/sanitize
	$(SANITIZED_PYTEST) tests/python/test_pieces.py
	$(SANITIZED_PYTEST) --backend sim:sm_90 -k "pipelines or loops"

lint: packages-GPU packages-TEST packages-LINT $(VENV)/group-build $(VENV)/group-lint
	meson setup --reconfigure build/lint -Dtests=true > /dev/null
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter-out examples/% tests/cuda/% tests/hip/%,$(filter %.c,$(C_FILES))) | xargs -P "$$(nproc)" -n 4 clang-tidy --quiet -p build/lint
	ruff format --check
	ruff check
	mypy

format: packages-LINT $(VENV)/group-lint
	clang-format -i $(C_FILES)
	ruff format

bench: $(VENV)/group-bench build
	$(BIN)/python bench/measure.py
	$(BIN)/python bench/measure.py --file bench/more_kernels.py
	$(BIN)/python bench/measure.py --file bench/idiom_kernels.py
	$(BIN)/python bench/measure.py --file bench/indexing_kernels.py
	$(BIN)/python bench/overheads.py
	$(BIN)/python bench/scaling.py threads
	$(BIN)/python bench/scaling.py grid

clean:
	rm -rf build dist $(VENV)

$(PACKAGE_SETS): packages-%:
	@tools/install-packages $($*_PACKAGES)

$(VENV)/pyvenv.cfg: | packages-BUILD
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'

# These libraries ask for upstream Triton, which they do not need here.
$(VENV)/group-libraries: PIP_FLAGS := --no-deps
$(GROUPS): $(VENV)/group-%: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet $(PIP_FLAGS) --group $*
	@touch $@
