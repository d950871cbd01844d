PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find src -name '*.py')

.PHONY: demo test lint docs check benchmarks clean

demo: .venv/.core .venv/.kernels
	$(BIN)/markovgames learn soccer --horizon 10 --samples 200000

test: .venv/.dev .venv/.kernels
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A warning fails the build: a broken link or anchor, or a public name that is not documented.
docs: .venv/.dev
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "The site is in build/site/index.html"

check: lint docs test

benchmarks: .venv/.benchmarks .venv/.kernels
	cd benchmarks && for name in qftrl_speed qftrl_quality simulators solve nash calls estimated_gap estimate_time stopping caution log_size proofs figure files sizes cluster; do ../$(BIN)/python $$name.py || exit; done

clean:
	rm -rf .venv build
	find src -name '*.nb[ic]' -delete

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.benchmarks: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	touch $@

# Numba's cache misses an edit to a function that a kernel in another file calls.
.venv/.kernels: $(SOURCES) | $(BIN)/pip
	@find src -name '*.nb[ic]' -delete
	@touch $@
