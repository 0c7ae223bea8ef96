BIN := .venv/bin
ROBOCASA := robots/robocasa/install
SAM := .venv-sam
# The Python of a new environment: a path, or the versions from which uv chooses.
BASE_PYTHON := >=3.11,<3.14
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: setup bytecode robocasa lab demo test test-all test-quick test-docs test-install test-sam lint lock docs bench

setup: .venv/.installed

# Many tests start Python anew. Where it may not write bytecode, each would compile edited files again.
bytecode: setup
	$(BIN)/python -m compileall -q rpent_nb robots planners widgets

# RoboCasa's own environment, with stand-in assets, in the user's data folder. The tests need it.
robocasa: setup
	PATH="$(abspath $(dir $(UV))):$$PATH" $(BIN)/rpent setup robocasa --assets stand-in

lab: setup
	$(BIN)/rpent lab notebooks

demo: setup
	$(BIN)/rpent --planner flash --suite libero_object_swap --task 2 --seed 0

# Loading a scene is largely page faults, which are slow on some virtual machines. Huge pages cause fewer.
PYTEST := GLIBC_TUNABLES=glibc.malloc.hugetlb=1 \
	$(BIN)/pytest --numprocesses auto --dist loadgroup --no-loadscope-reorder

test: bytecode robocasa
	$(PYTEST)

# Adds the further scenes, arms and servers for which `make test` has no time.
test-all: bytecode robocasa
	$(PYTEST) -m "not slow_install"

# Everything that needs no MuJoCo, SDK binary, kernel or browser. Most of it runs on the stub robot.
test-quick: bytecode
	$(PYTEST) tests -m "not slow and not slow_install and not exhaustive"

# Runs the blocks of the README and the docs. PAGES=sweeps chooses pages, as pytest's -k does.
test-docs: setup robocasa
	$(BIN)/pytest tests/manual/every_page.py --verbose -k "$(PAGES)"

# `make test` installs the wheel. This adds a git URL, environment.yml (with micromamba) and make.
test-install: setup
	$(BIN)/pytest tests/install -m ""

# Torch and the model are too big for `make test`, so this has an environment of its own.
test-sam: | $(UV)
	test -x $(SAM)/bin/python || $(UV) venv --quiet --python "$(BASE_PYTHON)" $(SAM)
	$(UV) pip install --quiet --python $(SAM)/bin/python --editable ".[sam]" pytest pytest-xdist hypothesis nbval
	$(SAM)/bin/pytest tests/robots/perception/real_sam2.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: bytecode robocasa
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python -m benchmarks.first_visits
	$(BIN)/python -m benchmarks.frames
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/concurrency.py
	$(BIN)/python benchmarks/rewind.py
	$(BIN)/python benchmarks/sandbox.py
	$(BIN)/python -m benchmarks.panel
	$(BIN)/python -m benchmarks.diagnosis speed
	$(BIN)/python benchmarks/report_size.py
	$(BIN)/python benchmarks/run_list.py
	$(BIN)/python benchmarks/robocasa_speed.py
	$(BIN)/python benchmarks/policy.py
	$(BIN)/python benchmarks/gym_step.py

docs: setup
	$(BIN)/python -m rpent_nb.cli.reference > docs/reference.md

lock: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --extra dev --extra ray --universal \
		--generate-hashes --python-version 3.11 --custom-compile-command "make lock" \
		--output-file requirements.lock
	$(UV) pip compile $(ROBOCASA)/requirements.in --quiet --no-deps --no-annotate --universal \
		--generate-hashes --python-version 3.11 --custom-compile-command "make lock" \
		--output-file $(ROBOCASA)/requirements.lock

.venv/.installed: requirements.lock pyproject.toml | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python "$(BASE_PYTHON)" .venv
	$(UV) pip sync --quiet --compile-bytecode --python $(BIN)/python --require-hashes requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	$(BIN)/python -m compileall -q rpent_nb robots planners widgets
	touch $@

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv
