PYTHON ?= python3
BIN := .venv/bin
# The ROS tests share this environment, and cv_bridge needs numpy 1.
PIP := $(BIN)/pip install --quiet --disable-pip-version-check "numpy<2"

.PHONY: install demo test test-python test-ros types sim

install: .venv/installed

# Without a GPU, PyTorch's CPU build saves several gigabytes. Where its index is out of reach, PyPI's build will do.
.venv/installed: setup.py
	$(PYTHON) -m venv .venv
	command -v nvidia-smi >/dev/null || $(BIN)/pip install --quiet --retries 0 --timeout 10 --no-deps \
		--index-url https://download.pytorch.org/whl/cpu torch torchvision 2>/dev/null || true
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/geoloc demo

# The ROS tests leave a core idle much of the time, so the others run beside them, and give way to them.
test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory --jobs=2 --output-sync test-python types test-ros

# In the order of their names, the long flights come first, so that no core is left to finish them alone.
test-python: .venv/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 nice $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-ros: .venv/installed-dev
	bash test/ros/run.sh

types: .venv/installed-dev
	$(BIN)/mypy

sim: install
	bash test/gazebo/run.sh "$(ARGS)"
