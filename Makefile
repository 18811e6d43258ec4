PYTHON ?= python3
VENV ?= .venv
# More extras to install, as in `make lab EXTRAS=cuda`.
EXTRAS ?=
PYTEST_ARGS ?=
BIN := $(abspath $(VENV))/bin
NPM := npm --prefix widgets/frontend
comma := ,
# Enzyme has wheels for these Pythons, which pip refuses because its index entry says 3.11 only.
ENZYME_NEEDS_HELP := import sys, sysconfig; \
	sys.exit(sysconfig.get_platform() != "linux-x86_64" or sys.version_info[:2] not in ((3, 12), (3, 13)))
export PATH := $(BIN):$(PATH)

.PHONY: lab test lint bench course docs frontend

lab: $(VENV)/.has-lab$(EXTRAS)
	"$(BIN)/python" -m jupyterlab notebooks $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_ARGS)

test: $(VENV)/.has-test$(EXTRAS)
	@"$(BIN)/python" tests/lab.py || "$(BIN)/python" -m playwright install chromium \
		|| echo "!!! Could not install Chromium. THE BROWSER TESTS WILL BE SKIPPED. !!!"
	"$(BIN)/python" -m pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.has-lint$(EXTRAS) widgets/frontend/node_modules
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	$(NPM) run check

bench: $(VENV)/.has-test$(EXTRAS)
	PYTHONPATH=tests "$(BIN)/python" tests/benchmarks/run.py $(BENCH_ARGS)

course: $(VENV)/.has-lab$(EXTRAS)
	"$(BIN)/python" -m nbconvert --to html --execute --ExecutePreprocessor.store_widget_state=False \
		--output-dir build/course notebooks/*.ipynb

docs: $(VENV)/.has-lab$(EXTRAS)
	"$(BIN)/python" docs/make_options.py > docs/options.md

frontend: widgets/frontend/node_modules
	$(NPM) run build

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "ipyhlo needs Python 3.11 or newer. Run: make PYTHON=python3.13 ...")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.has-%$(EXTRAS): pyproject.toml | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --editable ".[$*$(if $(EXTRAS),$(comma)$(EXTRAS))]"
	if "$(BIN)/python" -c '$(ENZYME_NEEDS_HELP)'; then \
		"$(BIN)/python" -m pip install --quiet --ignore-requires-python enzyme-ad==0.0.16; fi
	touch $@

widgets/frontend/node_modules: widgets/frontend/package.json
	$(NPM) install --no-package-lock --no-audit --no-fund
	touch $@
