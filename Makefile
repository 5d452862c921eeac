# onnxruntime and decancer-py have no build for Python 3.15 yet.
PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install -q

.PHONY: demo detector test test-avx2 lint bench bench-avx2 gpu-check gpu-rehearsal

demo: .venv/installed
	$(BIN)/mtlhate demo

detector: .venv/installed
	$(BIN)/mtlhate datasets fetch experiments/open.yaml
	$(BIN)/mtlhate train experiments/open.yaml

test: .venv/installed-dev $(if $(shell command -v npm),tests/node/node_modules)
	$(BIN)/pytest -n 2 --dist worksteal

# For the test of the ONNX export from Node, which is skipped without them. The one install script only fetches CUDA files.
tests/node/node_modules: tests/node/package.json
	cd tests/node && npm install --silent --ignore-scripts --no-package-lock --no-audit
	touch $@

# Holds torch, oneDNN and MKL to the instructions of a CPU without AVX-512.
AVX2 := ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2

# The tests that depend on the CPU's instructions.
test-avx2: .venv/installed-dev
	$(AVX2) $(BIN)/pytest tests/model tests/scoring/test_detector.py tests/training/test_train.py \
		-k "precision or int8 or bf16 or broken_operator or other_encoders or stored_model"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-peers
	$(BIN)/python -m experiments.bench $(ARGS)

bench-avx2: .venv/installed-peers
	$(AVX2) $(BIN)/python -m experiments.bench $(ARGS)

# Needs no network: without a .venv it runs on the packages that the machine has.
gpu-check: RUN := $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
gpu-check:
	$(RUN) experiments/bench/gpu_packages.py
	HF_HUB_OFFLINE=1 WANDB_MODE=disabled $(RUN) -m experiments.bench.gpu $(ARGS)

# The same at a tiny size, with every process on the pretend GPU and without the packages that the check must not need.
gpu-rehearsal:
	PYTHONPATH=tests/pretend_gpu/site:. $(MAKE) gpu-check ARGS="--rehearse --output runs/gpu-rehearsal.md"

# A .venv that too old a Python made is made anew.
CHECK_VERSION := -c "import sys; sys.exit(sys.version_info < (3, 14))"
ifneq ($(shell $(BIN)/python $(CHECK_VERSION) 2>/dev/null && echo usable),usable)
.PHONY: .venv/torch
VENV_OPTIONS := --clear
endif

# PyPI's torch for Linux is a CUDA build of several GB. Without a GPU, take a CPU build if one is at hand.
.venv/torch:
	@$(PYTHON) $(CHECK_VERSION) || { echo "mtlhate needs Python 3.14 or newer. Name one: make PYTHON=python3.14" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(BIN)/pip download -q --no-index --no-deps -d .venv/wheels 'torch==2.16.0+cpu' 2>/dev/null \
		|| $(BIN)/pip download -q --no-deps -d .venv/wheels --retries 0 --timeout 20 \
			--index-url https://download.pytorch.org/whl/cpu 'torch==2.16.0+cpu' 2>/dev/null \
		|| echo "Found no CPU build of torch; installing the default one."; \
		if [ -d .venv/wheels ] && [ -n "$$(ls .venv/wheels)" ]; then $(BIN)/pip install -q .venv/wheels/*.whl; fi; \
		rm -rf .venv/wheels; \
	fi
	touch $@

.venv/installed: pyproject.toml .venv/torch
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed

.venv/installed-peers: .venv/installed-dev
	$(INSTALL) -e '.[peers]'
	touch $@
