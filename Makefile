# Each target sets up what it needs.
#
#   make demo [DATA=folder]   train a small CNN, with a log for TensorBoard
#   make test                 run the tests
#   make test-pages           test the web pages, in Chromium
#   make lint                 check style, types and the order of the layers
#   make compat               compare with real TensorFlow, and run the slow tests
#   make bench [BENCH=name]   run the programs in benchmarks/, side by side with real TensorFlow
#   make fuzz                 give each parser bad files, under atheris (Linux), for 20 s each
#   make test-gpu             run the CUDA back end's tests on a real GPU, not in the simulator
#   make bench-gpu            time the workloads there, side by side with PyTorch (TORCH_PYTHON)
#   make promises             add new public names and flags to those that the tests hold us to
#   make docs                 rewrite the tables of op types and symbols
#
# ARGS goes to the program behind the target, as in: make bench ARGS="mlp cnn --rounds 5"
# TENSORFLOW_PYTHON names a Python that has TensorFlow. Without it, one is made in .venv-tensorflow.
# TENSORFLOW_1_PYTHON names one that has TensorFlow 1.15. Without it, those comparisons are skipped.

PYTHON ?= python3
CUDA ?= cuda
BIN := .venv/bin
TENSORFLOW_VERSION := 2.22.0
BENCH ?= compare $(if $(ARGS),,matmul graph_size overheads reports late_worker checkpoints records pipelines transport scaling serving exported quantized)

ifndef TENSORFLOW_PYTHON
TENSORFLOW_PYTHON := $(CURDIR)/.venv-tensorflow/bin/python
TENSORFLOW_STAMP := .venv-tensorflow/installed-$(TENSORFLOW_VERSION)
endif

.PHONY: demo test test-pages lint compat fuzz bench test-gpu bench-gpu promises docs
.NOTPARALLEL:

demo: .venv/installed-demo
	$(BIN)/headrace run examples/train_cnn.py --logdir logs $(if $(DATA),--data "$(DATA)") $(ARGS)

# Tests start many interpreters, and each would otherwise compile the package again.
# One that hangs prints its stack, and fails.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal -m "not slow" \
	  -o faulthandler_timeout=400 -o faulthandler_exit_on_timeout=true $(ARGS)

test-pages: .venv/installed-dev
	$(BIN)/pytest tests/compat/test_serving_page.py tests/compat/test_sketch_page.py \
	  -o faulthandler_timeout=400 -o faulthandler_exit_on_timeout=true $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

compat: .venv/installed-dev $(TENSORFLOW_STAMP)
	TENSORFLOW_PYTHON="$(TENSORFLOW_PYTHON)" $(BIN)/pytest tests/compat $(ARGS)
	$(if $(ARGS),,$(BIN)/pytest -n auto -m slow)

fuzz: .venv/installed-dev .venv/installed-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/installed-dev $(TENSORFLOW_STAMP)
	for name in $(BENCH); do \
	  CUDA_VISIBLE_DEVICES= TENSORFLOW_PYTHON="$(TENSORFLOW_PYTHON)" \
	    $(BIN)/python benchmarks/$$name.py $(ARGS) || exit; \
	done

test-gpu: .venv/installed-dev .venv/installed-$(CUDA)
	REAL_GPU=1 $(BIN)/pytest -n 4 tests/gpu $(ARGS)

bench-gpu: .venv/installed-dev .venv/installed-$(CUDA)
	BENCH_GPU=1 $(BIN)/python benchmarks/compare.py \
	  --engines headrace,torch,torch-compile,torch-graphs $(ARGS)

promises: .venv/installed-dev
	$(BIN)/python tools/promises.py

docs: .venv/installed-dev
	$(BIN)/python tools/write_coverage.py

# venv writes this file last, so an interrupted attempt is tried again.
$(BIN)/activate:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("headrace needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-fuzz: | $(BIN)/activate
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "atheris>=3"
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/activate
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	@touch $@

.venv-tensorflow/installed-%: benchmarks/serving_requirements.txt
	$(PYTHON) -m venv .venv-tensorflow
	.venv-tensorflow/bin/python -m pip install --quiet --disable-pip-version-check "tensorflow==$*" tensorboard -r $<
	.venv-tensorflow/bin/python -m pip install --quiet --disable-pip-version-check --no-deps tensorflow-serving-api
	@touch $@
