PYTHON ?= python3
VENV ?= .venv
# More extras to install, as in `make lab EXTRAS=cuda`. The exported course should show its GPU cells, where it can.
EXTRAS ?= $(if $(and $(filter course,$(MAKECMDGOALS)),$(filter Linux,$(shell uname))),cuda)
# Another version of JAX than that of constraints.txt, as in `make test JAX=0.12.2 VENV=.venv-next`.
JAX ?=
PYTEST_ARGS ?=
MARKS := not more and not course and not gpu
BIN := $(abspath $(VENV))/bin
NPM := npm --prefix widgets/frontend
comma := ,
# Enzyme has wheels for these Pythons, which pip refuses because its index entry says 3.11 only.
ENZYME_NEEDS_HELP := import platform, sys; \
	has_wheel = (sys.platform, platform.machine()) in (("linux", "x86_64"), ("darwin", "arm64")); \
	sys.exit(not has_wheel or sys.version_info[:2] not in ((3, 12), (3, 13)))
DROP_FUNDING := const lock = require("./package-lock.json"); \
	for (const entry of Object.values(lock.packages)) delete entry.funding; \
	fs.writeFileSync("package-lock.json", JSON.stringify(lock, null, 2) + "\n")
# As a variable, it also reaches the environment in which pip builds the package.
PINNED := PIP_CONSTRAINT=constraints.txt
INSTALL := "$(BIN)/python" -m pip install --quiet
export PATH := $(BIN):$(PATH)

.PHONY: lab test test-all test-more test-course test-gpu lint fuzz bench course docs dev frontend frontend-test frontend-lock constraints

lab: $(VENV)/.has-lab$(EXTRAS)
	"$(BIN)/python" -m jupyterlab notebooks/00_start_here.ipynb $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_ARGS)

test-more: MARKS := more
test-course: MARKS := course
test test-more test-course: $(VENV)/.has-test$(EXTRAS)
	@"$(BIN)/python" tests/lab.py || "$(BIN)/python" -m playwright install chromium \
		|| echo "!!! Could not install Chromium. THE BROWSER TESTS WILL BE SKIPPED. !!!"
	"$(BIN)/python" -m pytest -n 2 --dist worksteal -m "$(MARKS)" $(PYTEST_ARGS)

# Every check under every supported Python and JAX, in environments of its own.
test-all:
	.ci/run all

# In one process, as each takes room on the card. The cuda extra has only the compiler, and running needs the libraries.
test-gpu: $(VENV)/.has-test$(EXTRAS)
	if nvidia-smi -L; then $(PINNED) $(INSTALL) --editable ".[cuda]" "jax[cuda12]"; fi
	IPYHLO_TEST_PLATFORMS= "$(BIN)/python" -m pytest -m gpu tests/gpu $(PYTEST_ARGS)

lint: $(VENV)/.has-lint$(EXTRAS) widgets/frontend/node_modules
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache
	$(NPM) run check

fuzz: $(VENV)/.has-test$(EXTRAS)
	PYTHONPATH=tests "$(BIN)/python" tests/fuzz/run.py $(FUZZ_ARGS)

bench: $(VENV)/.has-test$(EXTRAS)
	PYTHONPATH=tests "$(BIN)/python" tests/benchmarks/run.py $(BENCH_ARGS)

course: $(VENV)/.has-lab$(EXTRAS)
	"$(BIN)/python" docs/course/export.py

# From nothing each time, so that no page outlives its source and every link is checked.
docs: $(VENV)/.has-docs$(EXTRAS)
	"$(BIN)/python" docs/make_options.py > docs/reference/options.md
	rm -rf build/docs build/doctrees
	"$(BIN)/python" -m sphinx --quiet --fail-on-warning --conf-dir docs/site --doctree-dir build/doctrees docs build/docs
	@echo "Open build/docs/index.html"

frontend: $(VENV)/.has-lint$(EXTRAS) widgets/frontend/node_modules
	"$(BIN)/python" widgets/make_protocol.py > widgets/frontend/protocol.ts
	$(NPM) run build

frontend-test: widgets/frontend/node_modules
	$(NPM) test

# JupyterLab, in which the open explorers reload whenever a file of the front end is saved.
dev: $(VENV)/.has-dev$(EXTRAS) $(VENV)/.has-lab$(EXTRAS) widgets/frontend/node_modules
	trap 'kill 0' EXIT; $(NPM) run watch & ANYWIDGET_HMR=1 $(MAKE) lab

# The lock names no host: .npmrc leaves out the registry, and this drops the links to the packages' sponsors.
frontend-lock:
	$(NPM) install --package-lock-only --no-audit --no-fund
	cd widgets/frontend && node -e '$(DROP_FUNDING)'

# One file serves every Python and system. The cuda extra holds JAX to a version that its plugin has too. The last two
# requirements resolve Python 3.11 apart, or its older JAX would hold the others back.
constraints: | $(VENV)/pyvenv.cfg
	$(INSTALL) uv
	printf '%s\n' hatchling editables 'jax>=0.10; python_version < "3.12"' 'jax>=0.11; python_version >= "3.12"' \
		| "$(BIN)/uv" pip compile --quiet pyproject.toml - --all-extras --universal \
		--python-version 3.11 --system-certs --upgrade --no-header --no-annotate --output-file constraints.txt

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "ipyhlo needs Python 3.11 or newer. Run: make PYTHON=python3.13 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.has-%$(EXTRAS): pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PINNED) $(INSTALL) --editable ".[$*$(if $(EXTRAS),$(comma)$(EXTRAS))]"
	if "$(BIN)/python" -c '$(ENZYME_NEEDS_HELP)'; then $(PINNED) $(INSTALL) --ignore-requires-python enzyme-ad==0.0.16; fi
	$(if $(JAX),$(INSTALL) jax==$(JAX) jaxlib==$(JAX))
	touch $@

widgets/frontend/node_modules: widgets/frontend/package-lock.json
	$(NPM) ci --no-audit --no-fund
	touch $@
