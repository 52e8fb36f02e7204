PYTHON ?= python3
PYTEST = .venv/bin/pytest -q -n 4

.PHONY: demo test test-portable lint soak bench

demo: .venv-demo/ready
	env -u CLAUDE_BIN .venv-demo/bin/claude-runner demo

test: .venv/ready
	$(PYTEST)

test-portable: .venv/ready
	CLAUDE_RUNS_PORTABLE=1 $(PYTEST) -m portable

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo

soak: .venv/ready
	.venv/bin/python -m tests.soak --runs 1000

bench: .venv/ready
	.venv/bin/python -m tests.benchmarks $(CASES)

.venv/ready: EXTRAS = test,lint
.venv-demo/ready: EXTRAS = demo
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@
